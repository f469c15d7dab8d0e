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

/* Reads a NumPy .npy file of format version 1, 2 or 3 into a new CPU tensor. The tensor is row-major and in
 * the machine's byte order, whatever the file's. `path` may be a pipe.
 *
 * The header is checked against the file's size before the tensor is allocated. Of several arrays that were
 * appended to one file the first is read; any other bytes after the elements are an error. */
TOPS_API tops_error* tops_npy_load(const char* path, tops_tensor** tensor);

/* Writes a dense CPU tensor with any strides as a .npy file. NumPy has no bfloat16 and no 8-bit floats: cast
 * those to float32 first.
 *
 * The file is written under another name in the same folder, flushed to the disk and then renamed, so `path`
 * holds either what it held before or the whole tensor. A symbolic link is followed and stays a link. A file
 * that is replaced must be a writable regular file, and keeps its permissions. */
TOPS_API tops_error* tops_npy_save(const char* path, const tops_tensor* tensor);

#ifdef __cplusplus
}
#endif

#endif
