/* Tensors in files. The rules at the top of tensorops.h hold here too.
 *
 * What the operating system refuses is TOPS_ERROR_IO, malformed content is TOPS_ERROR_FORMAT, and an element
 * type that the format and this library do not share is TOPS_ERROR_TYPE. Every message names the file.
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

/* For a file that is too big to load, and must be a regular one. The first gives its type and shape, as a
 * shape-only tensor. The second reads only places `start` to before `stop` of its first axis. */
TOPS_API tops_error* tops_npy_describe(const char* path, tops_tensor** tensor);
TOPS_API tops_error* tops_npy_load_rows(const char* path, int64_t start, int64_t stop, tops_tensor** tensor);

/* Writes a dense CPU tensor with any strides as a .npy file. NumPy has no bfloat16 and no 8-bit floats: cast
 * those to float32 first.
 *
 * The file is written under another name in the same folder, flushed to the disk and then renamed, so `path`
 * holds either what it held before or the whole tensor. A symbolic link is followed and stays a link. A file
 * that is replaced must be a writable regular file, and keeps its permissions. */
TOPS_API tops_error* tops_npy_save(const char* path, const tops_tensor* tensor);

/* ---- .safetensors -------------------------------------------------------------------------------------- */

/* An opened file: named tensors, and metadata, which maps strings to strings. All strings are UTF-8. */
typedef struct tops_safetensors tops_safetensors;

/* Checks the header and maps the file, which must be a regular one. No element is read, and no descriptor
 * stays open.
 *
 * The header may take up to 100,000,000 bytes. Names must differ, no string may hold a null character, and
 * the tensors must cover the rest of the file with no overlap and no hole.
 *
 * While the handle or one of its tensors lives, nobody may write into the file: the elements could change,
 * and reading one that was cut off raises SIGBUS. It is safe to delete the file or to rename another over it,
 * which is what tops_safetensors_save does. */
TOPS_API tops_error* tops_safetensors_open(const char* path, tops_safetensors** file);
/* The file's tensors stay valid. It is unmapped when the last of them is gone. */
TOPS_API void tops_safetensors_release(tops_safetensors* file);

/* The tensors' names, in the order of strcmp. */
TOPS_API int32_t tops_safetensors_count(const tops_safetensors* file);
TOPS_API const char* tops_safetensors_name(const tops_safetensors* file, int32_t index);
/* 1 if a tensor has this name. */
TOPS_API int32_t tops_safetensors_has(const tops_safetensors* file, const char* name);

/* A read-only, row-major CPU tensor over the mapping. Only one whose elements the file does not align to
 * their size is a copy, which each call makes anew.
 *
 * An unknown name is TOPS_ERROR_NOT_FOUND, and the error suggests the nearest. A type that this library lacks
 * is TOPS_ERROR_TYPE and a rank above 16 is TOPS_ERROR_SHAPE; the file's other tensors still load. */
TOPS_API tops_error* tops_safetensors_tensor(const tops_safetensors* file, const char* name,
                                             tops_tensor** tensor);

/* The keys of the header's __metadata__, in the order of strcmp. */
TOPS_API int32_t tops_safetensors_metadata_count(const tops_safetensors* file);
TOPS_API const char* tops_safetensors_metadata_key(const tops_safetensors* file, int32_t index);
/* The value for a key, or null if there is none. */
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

#ifdef __cplusplus
}
#endif

#endif
