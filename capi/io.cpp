// Tensors in files.
#include <tensorops/io.h>

#include "barrier.h"
#include "io/npy.h"

using namespace tops;

tops_error* tops_npy_load(const char* path, tops_tensor** tensor) {
  return api_result(tensor, "the pointer for the new tensor",
                    [&] { return io::load_npy(&require(path, "path")).release(); });
}

tops_error* tops_npy_save(const char* path, const tops_tensor* tensor) {
  return api([&] { io::save_npy(&require(path, "path"), require(tensor, "tensor")); });
}
