-- Calls tensorops from LuaJIT: luajit cdist.lua [path/to/libtensorops.so.1]
local ffi = require("ffi")

ffi.cdef([[
typedef struct tops_error tops_error;
typedef struct tops_tensor tops_tensor;
typedef struct tops_command tops_command;
typedef struct {
  uint32_t size; int32_t type; const char* name;
  int64_t integer; double real; const char* string; const int64_t* list; int64_t count;
} tops_attr;
enum { TOPS_FLOAT32 = 12, TOPS_ATTR_STRING = 4 };

int32_t tops_error_code(const tops_error*);
const char* tops_error_message(const tops_error*);
void tops_error_release(tops_error*);
tops_error* tops_tensor_create(const void* device, int32_t dtype, int32_t rank, const int64_t* shape, tops_tensor**);
void tops_tensor_release(tops_tensor*);
void* tops_tensor_data(const tops_tensor*);
int64_t tops_tensor_count(const tops_tensor*);
tops_error* tops_command_create(const char* op, const tops_attr*, int32_t, tops_command**);
void tops_command_release(tops_command*);
tops_error* tops_forward(const tops_command*, void* stream, tops_tensor** inputs, int32_t,
                         tops_tensor** outputs, int32_t, uint64_t wanted);
tops_error* tops_backward(const tops_command*, void* stream, tops_tensor** output_grads, int32_t,
                          tops_tensor** inputs, int32_t, tops_tensor** outputs, int32_t,
                          tops_tensor** input_grads, int32_t, uint64_t wanted, uint64_t accumulate);
]])
local lib = ffi.load(arg[1] or "libtensorops.so.1")

local function check(err)
  if err == nil then return end
  local message = ("error %d: %s"):format(lib.tops_error_code(err), ffi.string(lib.tops_error_message(err)))
  lib.tops_error_release(err)
  error(message, 0)
end

local function slots(...) return ffi.new("tops_tensor*[?]", select("#", ...), { ... }) end
local function own(tensor) return ffi.gc(tensor, lib.tops_tensor_release) end
local function elements(tensor) return ffi.cast("float*", lib.tops_tensor_data(tensor)) end

local function matrix(rows, columns, values)
  local made = ffi.new("tops_tensor*[1]")
  check(lib.tops_tensor_create(nil, lib.TOPS_FLOAT32, 2, ffi.new("int64_t[2]", rows, columns), made))
  for i, value in ipairs(values) do elements(made[0])[i - 1] = value end
  return own(made[0])
end

local function show(label, tensor)
  local values = {}
  for i = 1, tonumber(lib.tops_tensor_count(tensor)) do values[i] = elements(tensor)[i - 1] end
  print(label .. ": " .. table.concat(values, " "))
end

local metric = ffi.new("tops_attr", {
  size = ffi.sizeof("tops_attr"), type = lib.TOPS_ATTR_STRING, name = "metric", string = "sqeuclidean",
})
local made = ffi.new("tops_command*[1]")
check(lib.tops_command_create("cdist", metric, 1, made))
local cdist = ffi.gc(made[0], lib.tops_command_release)

-- The collector does not look inside C arrays, so each tensor stays in a variable while it is used.
local x, y, wide = matrix(2, 2, { 0, 0, 1, 2 }), matrix(1, 2, { 3, 4 }), matrix(1, 3, { 1, 2, 3 })

-- The library fills a null output with a new tensor.
local outputs = ffi.new("tops_tensor*[1]")
check(lib.tops_forward(cdist, nil, slots(x, y), 2, outputs, 1, 0))
local d = own(outputs[0])
show("distances", d)

-- Output gradients, inputs, outputs (cdist needs none), and the input gradients. Bit 0 of `wanted` asks for x's.
local dd, gradients = matrix(2, 1, { 1, 1 }), ffi.new("tops_tensor*[1]")
check(lib.tops_backward(cdist, nil, slots(dd), 1, slots(x, y), 2, nil, 0, gradients, 1, 1, 0))
show("gradient of x", own(gradients[0]))

local ok, message = pcall(check, lib.tops_forward(cdist, nil, slots(x, wide), 2, slots(d), 1, 0))
if not ok then print(message) end
