/* A small plugin that the discovery tests copy under many names. A copy called <name>.so adds an op and a
 * backend called <name>, and has the fault that its name mentions. */
#define _GNU_SOURCE /* for dladdr */
#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <tensorops/plugin.h>

static char name[64];

static tops_error* nothing(const tops_call* call) {
  (void)call;
  return NULL;
}

static const tops_slot_info slots[] = {
    {.size = sizeof(tops_slot_info), .name = "a", .flags = TOPS_SLOT_VARIADIC},
    {.size = sizeof(tops_slot_info), .name = "b"}};
static const tops_attr text = {.size = sizeof(tops_attr), .type = TOPS_ATTR_STRING, .string = "many"};
static const tops_attr_info attr = {
    .size = sizeof(tops_attr_info), .type = TOPS_ATTR_INT, .name = "n", .default_value = &text};
static tops_op_info info = {.size = sizeof(tops_op_info), .name = name, .input_count = 1, .output_count = 1};
static tops_op_def op = {.size = sizeof(tops_op_def),
                         .info = &info,
                         .inputs = slots,
                         .outputs = slots,
                         .attrs = &attr,
                         .infer = nothing};

/* As a later header might define them. */
static struct {
  tops_kernel known;
  const char* added;
} kernels[] = {{{.size = sizeof kernels[0], .op = name, .forward = nothing}, "later"},
               {{.size = sizeof kernels[0], .op = name, .backward = nothing}, "later"}};

static tops_backend_def backend = {.size = sizeof(tops_backend_def),
                                   .name = name,
                                   .device_type = "cpu",
                                   .kernels = &kernels[0].known,
                                   .kernel_count = 2};
static const tops_driver driver = {.size = sizeof(tops_driver), .device_type = "half"};
static tops_plugin description = {.size = sizeof(tops_plugin),
                                  .abi_version = TOPS_ABI_VERSION,
                                  .name = name,
                                  .ops = &op,
                                  .backends = &backend,
                                  .drivers = &driver,
                                  .op_count = 1,
                                  .backend_count = 1};

static int is(const char* fault) { return strstr(name, fault) != NULL; }

tops_error* tops_plugin_open(const tops_host* host, const tops_plugin** plugin) {
  Dl_info self;
  dladdr(name, &self);
  const char* file = strrchr(self.dli_fname, '/') + 1;
  snprintf(name, sizeof name, "%.*s", (int)strcspn(file, "."), file);

  if (is("refuses")) return host->error(TOPS_ERROR_DEVICE, "no licence today");
  if (is("greedy")) return host->error(TOPS_ERROR_MEMORY, "it wants a petabyte");
  static int starts;
  if (++starts > 1) return host->error(TOPS_ERROR_INTERNAL, "started twice");
  if (is("no_description")) return NULL;
  if (is("wrong_abi")) description.abi_version += 1;
  if (is("no_size")) op.size = 0;
  if (is("no_inference")) op.infer = NULL;
  if (is("variadic_first")) info.input_count = 2;
  if (is("bad_default")) info.attr_count = 1;
  if (is("takes_qualified")) info.name = TOPS_BUILT_IN "add";
  if (is("null_kernels")) backend.kernels = NULL;
  if (is("half_driver")) description.driver_count = 1;
  if (is("no_device")) backend.device_type = "unheard";
  if (is("early")) kernels[0].known.op = "z_late";
  if (is("older")) {
    description.size = offsetof(tops_plugin, driver_count);
    description.driver_count = 1000; /* past its size, so never read */
  }
  *plugin = &description;
  return NULL;
}
