/* Reading and writing tensors in .npy, .npz, .safetensors and GGUF files. The rules of tensorops.h hold here
 * too.
 *
 * What the operating system refuses is TOPS_ERROR_IO, malformed content is TOPS_ERROR_FORMAT, and an element
 * type that the format and this library do not share is TOPS_ERROR_TYPE. Every message names the file.
 *
 * An opened .npz, .safetensors or GGUF file keeps a descriptor, and reads a tensor when it is asked for. All
 * who ask share one constant, which is freed with its last tensor and read anew if it is asked for again. A
 * file that is deleted, renamed or renamed over still gives its values. Reading from one that has been
 * written into since it was opened is TOPS_ERROR_IO; tensors that have been read keep their values. Threads
 * and forked children may share the handle.
 *
 * tops_tensor_data and tops_tensor_to_dlpack give such a constant's own elements, with no copy. It has no
 * derived forms while an export lasts, and none ever after tops_tensor_data.
 */
#ifndef TENSOROPS_IO_H
#define TENSOROPS_IO_H

#include <tensorops/tensorops.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- .npy ---------------------------------------------------------------------------------------------- */

/* Reads a NumPy .npy file of format version 1, 2 or 3 into a new CPU tensor. The tensor is row-major and in
 * the machine's byte order, whatever the file's. `path` may be a pipe.
 *
 * The header is checked against the file's size before the tensor is allocated. Of several arrays that were
 * appended to one file the first is read; any other bytes after the elements are an error. */
TOPS_API tops_error* tops_npy_load(const char* path, tops_tensor** tensor);

/* Gives the type and shape of a .npy file's array as a new shape-only tensor, without reading the elements.
 * The file must be a regular one, not a pipe. */
TOPS_API tops_error* tops_npy_describe(const char* path, tops_tensor** tensor);

/* Reads part of a .npy file that is too big to load whole: the indices from `start` to before `stop` along
 * its first axis. The file must be a regular one. A range that the array does not have is
 * TOPS_ERROR_SHAPE. */
TOPS_API tops_error* tops_npy_load_rows(const char* path, int64_t start, int64_t stop, tops_tensor** tensor);

/* Writes a dense CPU tensor with any strides as a .npy file. NumPy has no bfloat16 and no 8-bit floats: cast
 * those to float32 first.
 *
 * The file gets its name only once it is written and flushed to the disk, so `path` holds either what it held
 * before or the whole tensor, even if the process is killed. A symbolic link is followed and stays a link. A
 * file that is replaced must be a writable regular file, and keeps its permissions. */
TOPS_API tops_error* tops_npy_save(const char* path, const tops_tensor* tensor);

/* ---- .npz ---------------------------------------------------------------------------------------------- */

/* An opened NumPy archive: a zip file of .npy files, each stored or deflated. Names are UTF-8. */
typedef struct tops_npz tops_npz;

/* Opens an archive, which must be a regular file, and checks its directory. No element is read. */
TOPS_API tops_error* tops_npz_open(const char* path, tops_npz** file);
/* Closes the file. Its tensors stay valid. */
TOPS_API void tops_npz_release(tops_npz* file);

/* List the tensors' names, without ".npy", in the archive's order. A name lives as long as the handle. */
TOPS_API int32_t tops_npz_count(const tops_npz* file);
TOPS_API const char* tops_npz_name(const tops_npz* file, int32_t index);

/* Returns 1 if the archive has a tensor with this name. */
TOPS_API int32_t tops_npz_has(const tops_npz* file, const char* name);

/* Reads a tensor by its name, and checks its checksum. The result is a row-major constant on the CPU, which
 * the caller releases. An unknown name is TOPS_ERROR_NOT_FOUND. A member is refused for the same reasons as
 * in tops_npy_load, and the others then still load. */
TOPS_API tops_error* tops_npz_tensor(const tops_npz* file, const char* name, tops_tensor** tensor);

/* Gives a tensor's type and shape as a new shape-only tensor. Use it to check a size before loading: a
 * deflated tensor can be 1,032 times the size of its file. */
TOPS_API tops_error* tops_npz_describe(const tops_npz* file, const char* name, tops_tensor** tensor);

/* Options for tops_npz_save. Zero is the default of every field but `size`. */
typedef struct tops_npz_save_options {
  uint32_t size;
  int32_t compress; /* nonzero: deflate, as numpy.savez_compressed does */
} tops_npz_save_options;

/* Writes `count` tensors under `names`, which must differ, in the order given. The arrays may be null if
 * `count` is 0, and `options` may be null. tops_npy_save says which tensors can be saved, and how `path` is
 * replaced. */
TOPS_API tops_error* tops_npz_save(const char* path, const char* const* names,
                                   const tops_tensor* const* tensors, int32_t count,
                                   const tops_npz_save_options* options);

/* ---- .safetensors -------------------------------------------------------------------------------------- */

/* An opened file: named tensors, and metadata, which maps strings to strings. All strings are UTF-8. */
typedef struct tops_safetensors tops_safetensors;

/* Opens a .safetensors file, which must be a regular file, and checks its header. No element is read.
 *
 * The header may take up to 100,000,000 bytes. Names must differ, no string may hold a null character, and
 * the tensors must cover the rest of the file with no overlap and no hole.
 *
 * `path` may also be the index of a model in several files, such as model.safetensors.index.json. Then every
 * shard is opened, and the tensors are those that the index lists. A shard's name must be relative to the
 * index's folder and have no "..", but it may be a symbolic link to anywhere. */
TOPS_API tops_error* tops_safetensors_open(const char* path, tops_safetensors** file);

/* Options for tops_safetensors_open_with. Zero is the default of every field but `size`. */
typedef struct tops_safetensors_options {
  uint32_t size;
  /* Nonzero: map the file and keep no descriptor. Tensors are views of the mapping, which lasts until the
   * last of them is gone; only one that the file does not align to its element size is a copy. Until then
   * nobody may write into the file: the elements could change, and reading one that was cut off raises
   * SIGBUS. It is safe to delete the file or to save over it. The views have no derived forms. */
  int32_t map;
} tops_safetensors_options;

/* The same as tops_safetensors_open, with `options`, which may be null. */
TOPS_API tops_error* tops_safetensors_open_with(const char* path, const tops_safetensors_options* options,
                                                tops_safetensors** file);
/* Closes the file. Its tensors stay valid. */
TOPS_API void tops_safetensors_release(tops_safetensors* file);

/* List the tensors' names, sorted as by strcmp. A name lives as long as the handle. */
TOPS_API int32_t tops_safetensors_count(const tops_safetensors* file);
TOPS_API const char* tops_safetensors_name(const tops_safetensors* file, int32_t index);

/* Returns 1 if the file has a tensor with this name. */
TOPS_API int32_t tops_safetensors_has(const tops_safetensors* file, const char* name);

/* Reads a tensor by its name. The result is a row-major constant on the CPU, which the caller releases.
 *
 * An unknown name is TOPS_ERROR_NOT_FOUND, and the error suggests the nearest. A type that this library lacks
 * is TOPS_ERROR_TYPE and a rank above 16 is TOPS_ERROR_SHAPE; the file's other tensors still load. */
TOPS_API tops_error* tops_safetensors_tensor(const tops_safetensors* file, const char* name,
                                             tops_tensor** tensor);

/* Gives a tensor's type and shape as a new shape-only tensor. No element is read. */
TOPS_API tops_error* tops_safetensors_describe(const tops_safetensors* file, const char* name,
                                               tops_tensor** tensor);

/* List the keys of the header's `__metadata__`, sorted as by strcmp. For an index, they are the keys of the
 * strings and integers in its own metadata, and those of its shards' keys on whose values the shards do not
 * disagree. */
TOPS_API int32_t tops_safetensors_metadata_count(const tops_safetensors* file);
TOPS_API const char* tops_safetensors_metadata_key(const tops_safetensors* file, int32_t index);

/* Returns the value for a metadata key, or null if there is none. It lives as long as the handle. */
TOPS_API const char* tops_safetensors_metadata(const tops_safetensors* file, const char* key);

/* Writes `count` dense CPU tensors of any type and strides under `names`, and `metadata_count` pairs of keys
 * and values. An array may be null if its count is 0. Names must differ, as must keys, and no tensor may be
 * named "__metadata__". Tensors that share memory are each written in full.
 *
 * Every tensor is aligned in the file, and the order of the arrays does not affect its bytes. `path` is
 * replaced whole or not at all, as by tops_npy_save. */
TOPS_API tops_error* tops_safetensors_save(const char* path, const char* const* names,
                                           const tops_tensor* const* tensors, int32_t count,
                                           const char* const* keys, const char* const* values,
                                           int32_t metadata_count);

/* ---- GGUF ---------------------------------------------------------------------------------------------- */

/* An opened GGUF file: named tensors, which may be quantised, and typed metadata. Names and keys are UTF-8.
 */
typedef struct tops_gguf tops_gguf;

/* Opens a little-endian GGUF file of version 2 or 3, which must be a regular file, and reads its metadata. No
 * element is read. Names must differ, as must keys. The tensors must be aligned, and cover the rest of the
 * file with no overlap and no hole but their padding.
 *
 * A model that is split is opened by its first part, such as model-00001-of-00003.gguf. The tensors are then
 * those of all the parts, and the metadata is the first part's. */
TOPS_API tops_error* tops_gguf_open(const char* path, tops_gguf** file);
/* Closes the file. Its tensors stay valid. */
TOPS_API void tops_gguf_release(tops_gguf* file);

/* List the tensors' names, in the file's order. A name lives as long as the handle. */
TOPS_API int32_t tops_gguf_count(const tops_gguf* file);
TOPS_API const char* tops_gguf_name(const tops_gguf* file, int32_t index);

/* Returns 1 if the file has a tensor with this name. */
TOPS_API int32_t tops_gguf_has(const tops_gguf* file, const char* name);

/* Returns a quantised tensor's block format, such as "q4_k", which lives until the process ends. Returns null
 * for a tensor of plain elements, and for an unknown name. The ops do not take every format that a file can
 * have. */
TOPS_API const char* tops_gguf_format(const tops_gguf* file, const char* name);

/* Return how many weights one block of a format holds, and in how many bytes. Both return 0 for null, and for
 * a name that is not one of GGUF's block formats. */
TOPS_API int32_t tops_gguf_block_elements(const char* format);
TOPS_API int32_t tops_gguf_block_bytes(const char* format);

/* Reads a tensor by its name. The result is a row-major constant on the CPU, which the caller releases. Its
 * extents are in the reverse of the order in which GGUF lists them. A quantised tensor is uint8, and its last
 * axis is the bytes of a row. An unknown name is TOPS_ERROR_NOT_FOUND, and the error suggests the nearest. */
TOPS_API tops_error* tops_gguf_tensor(const tops_gguf* file, const char* name, tops_tensor** tensor);

/* Gives the type and shape that tops_gguf_tensor would, as a new shape-only tensor. No element is read. */
TOPS_API tops_error* tops_gguf_describe(const tops_gguf* file, const char* name, tops_tensor** tensor);

/* The types of metadata, with the codes that they have in a file. */
typedef int32_t tops_gguf_type;
enum {
  TOPS_GGUF_UINT8 = 0,
  TOPS_GGUF_INT8 = 1,
  TOPS_GGUF_UINT16 = 2,
  TOPS_GGUF_INT16 = 3,
  TOPS_GGUF_UINT32 = 4,
  TOPS_GGUF_INT32 = 5,
  TOPS_GGUF_FLOAT32 = 6,
  TOPS_GGUF_BOOL = 7,   /* a uint8_t that is 0 or 1 */
  TOPS_GGUF_STRING = 8, /* a const char*; it need not be UTF-8, and may hold null bytes */
  TOPS_GGUF_ARRAY = 9,  /* a tops_gguf_value that is an array */
  TOPS_GGUF_UINT64 = 10,
  TOPS_GGUF_INT64 = 11,
  TOPS_GGUF_FLOAT64 = 12
};

/* A value of the metadata: one item, or an array of items of one type. */
typedef struct tops_gguf_value {
  uint32_t size;
  tops_gguf_type type; /* of each item */
  int32_t is_array;
  int64_t count;          /* 1 unless it is an array */
  const void* items;      /* a C array of `count` items */
  const int64_t* lengths; /* of strings, in bytes; null means that each ends at its first null byte */
} tops_gguf_value;

/* List the metadata's keys, in the file's order. */
TOPS_API int32_t tops_gguf_metadata_count(const tops_gguf* file);
TOPS_API const char* tops_gguf_metadata_key(const tops_gguf* file, int32_t index);

/* Returns the value for a key, or null if there is none. It and its items live as long as the handle. */
TOPS_API const tops_gguf_value* tops_gguf_metadata(const tops_gguf* file, const char* key);

/* Read a value's item at `index`, which is 0 unless the value is an array. They return 0 or null, and write
 * nothing, if `value` is null, if it has no such item, or if the item is of another kind:
 *
 *   int64_t layers = 0;
 *   if (!tops_gguf_value_int(tops_gguf_metadata(file, "llama.block_count"), 0, &layers)) ...
 *
 * tops_gguf_value_int takes a bool, or an integer of any type that fits. tops_gguf_value_float takes a float
 * or an integer. A file's string is followed by a null byte that its length leaves out; `length` may be
 * null. */
TOPS_API int32_t tops_gguf_value_int(const tops_gguf_value* value, int64_t index, int64_t* number);
TOPS_API int32_t tops_gguf_value_float(const tops_gguf_value* value, int64_t index, double* number);
TOPS_API const char* tops_gguf_value_string(const tops_gguf_value* value, int64_t index, int64_t* length);
TOPS_API const tops_gguf_value* tops_gguf_value_array(const tops_gguf_value* value, int64_t index);

/* Writes `count` dense CPU tensors with any strides under `names`, and `metadata_count` pairs of keys and
 * values, all in the order given, as a GGUF file of version 3. An array may be null if its count is 0.
 *
 * `formats` has a block format for each uint8 tensor, as tops_gguf_format gives, and null for each other. It
 * may be null itself if there are no blocks. A tensor has at most 4 axes and a name at most 63 bytes, since
 * llama.cpp reads no more. The key general.alignment, if it is given, sets the alignment. `path` is replaced
 * whole or not at all, as by tops_npy_save.
 *
 * A `path` such as model-00001-of-00003.gguf splits the tensors among that many files of about one size. None
 * gets its name before all are on the disk. The keys split.no, split.count and split.tensors.count are the
 * writer's, and replace those that a split model was read with. */
TOPS_API tops_error* tops_gguf_save(const char* path, const char* const* names,
                                    const tops_tensor* const* tensors, const char* const* formats,
                                    int32_t count, const char* const* keys,
                                    const tops_gguf_value* const* values, int32_t metadata_count);

/* A save in steps, for a model that need not fit in memory. One thread at a time may use it. */
typedef struct tops_gguf_writer tops_gguf_writer;

/* Begins what tops_gguf_save does, but takes only the types and shapes of `tensors`, which may be shape-only.
 */
TOPS_API tops_error* tops_gguf_writer_create(const char* path, const char* const* names,
                                             const tops_tensor* const* tensors, const char* const* formats,
                                             int32_t count, const char* const* keys,
                                             const tops_gguf_value* const* values, int32_t metadata_count,
                                             tops_gguf_writer** writer);

/* Writes the next elements of the first tensor that still lacks some: all of them, or only some, such as a
 * few rows. `elements` has that tensor's type, and any shape and strides. Once writing has failed, the writer
 * can only be released. */
TOPS_API tops_error* tops_gguf_writer_append(tops_gguf_writer* writer, const tops_tensor* elements);

/* Gives the file its name. Every element must have been written. */
TOPS_API tops_error* tops_gguf_writer_commit(tops_gguf_writer* writer);

/* Discards what was written, unless it was committed. */
TOPS_API void tops_gguf_writer_release(tops_gguf_writer* writer);

#ifdef __cplusplus
}
#endif

#endif
