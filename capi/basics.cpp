// The version, errors, element types and devices.
#include <tensorops/tensorops.h>

#include "barrier.h"
#include "base/dtype.h"
#include "base/names.h"
#include "dispatch/find_device.h"

using namespace tops;

const char* tops_version(void) { return TOPS_VERSION_STRING; }

tops_code tops_error_code(const tops_error* error) { return error ? error->code : TOPS_OK; }
const char* tops_error_message(const tops_error* error) { return error ? error->message : ""; }
void tops_error_release(tops_error* error) { ErrorRelease()(error); }

const char* tops_dtype_name(tops_dtype dtype) { return dtype_name(dtype); }
int64_t tops_dtype_size(tops_dtype dtype) { return dtype_size(dtype); }
int32_t tops_dtype_enabled(tops_dtype dtype) { return is_enabled(dtype); }

tops_error* tops_dtype_find(const char* name, tops_dtype* dtype) {
  return api_result(dtype, "dtype", [&] { return find_dtype(&require(name, "name")); });
}

tops_error* tops_device_find(const char* name, const tops_device** device) {
  return api_result(device, "device", [&] { return &find_device(&require(name, "name")); });
}

const char* tops_device_name(const tops_device* device) { return device_or_cpu(device).name; }
