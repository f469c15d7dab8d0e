#include "runtime/registry.h"

#include <algorithm>
#include <iterator>

#include "runtime/chains.h"
#include "runtime/discovery.h"
#include "runtime/names.h"
#include "runtime/sized.h"

namespace tops {
namespace {

template <class T> using Owned = std::vector<std::unique_ptr<T>>;

std::string_view name_of(const tops_op& op) { return op.info.name; }
std::string_view name_of(const Backend& backend) { return backend.info.name; }
std::string_view name_of(const DeviceType& type) { return type.driver().device_type; }

template <class T> T* find_named(const Owned<T>& items, std::string_view name) {
  const auto found = std::ranges::find_if(items, [&](const auto& item) { return name_of(*item) == name; });
  return found == items.end() ? nullptr : found->get();
}

template <class T> [[noreturn]] void not_found(const char* what, const char* name, const Owned<T>& items) {
  Names known;
  for (const auto& item : items) known.push_back(name_of(*item));
  fail(TOPS_ERROR_NOT_FOUND, unknown_name(what, name, known));
}

std::unique_ptr<tops_op> read(const tops_op_def& def) { return std::make_unique<tops_op>(def); }

std::unique_ptr<Backend> read(const tops_backend_def& def) {
  check_name(def.name, "a backend");
  check_name(def.device_type, "a backend's device type");
  require_array(def.kernels, def.kernel_count, "kernels");
  auto backend = std::make_unique<Backend>();
  backend->info = {sizeof(tops_backend_info), def.priority, def.name, def.device_type, nullptr, def.flags};
  for (int32_t i = 0; i < def.kernel_count; ++i) {
    backend->kernels.push_back(read_sized_at(def.kernels, i, "kernels"));
    check_name(backend->kernels.back().op, "a kernel's op");
  }
  return backend;
}

std::unique_ptr<DeviceType> read(const tops_driver& d) {
  check_name(d.device_type, "a device type");
  if (std::string_view(d.device_type) == kCpu.name) fail(TOPS_ERROR_ARGUMENT, "the CPU takes no driver");
  if (!(d.open && d.allocate && d.release && d.queue_create && d.queue_wrap && d.queue_native &&
        d.queue_wait && d.queue_wait_event && d.queue_release && d.event_record && d.event_query &&
        d.event_wait && d.event_release && d.upload && d.download)) {
    fail(TOPS_ERROR_ARGUMENT, "the driver for ", quoted(d.device_type), " lacks a function");
  }
  return std::make_unique<DeviceType>(d);
}

// Reads one of a plugin's arrays, none of whose names may be taken.
template <class Def, class T>
Owned<T> read_all(const Def* defs, int32_t count, const char* what, const Owned<T>& existing) {
  const std::string array = concat("the array of ", what, "s");
  require_array(defs, count, array.c_str());
  Owned<T> items;
  for (int32_t i = 0; i < count; ++i) {
    std::unique_ptr<T> item = read(read_sized_at(defs, i, array.c_str()));
    const std::string_view name = name_of(*item);
    if (find_named(existing, name) || find_named(items, name)) {
      fail(TOPS_ERROR_ARGUMENT, what, " ", quoted(name), " is already registered");
    }
    items.push_back(std::move(item));
  }
  return items;
}

template <class T> void move_into(Owned<T>& all, Owned<T>& added) {
  std::ranges::move(added, std::back_inserter(all));
}

}  // namespace

const char* Registry::add(const tops_plugin* plugin, std::string_view origin) {
  const tops_plugin given = read_sized(plugin, "the plugin's description");
  if (given.abi_version != TOPS_ABI_VERSION) {
    fail(TOPS_ERROR_ARGUMENT, "it was built for ABI version ", given.abi_version, ", not ", TOPS_ABI_VERSION);
  }
  require(given.name, "the plugin's name");
  Owned<tops_op> new_ops = read_all(given.ops, given.op_count, "op", ops_);
  Owned<Backend> new_backends = read_all(given.backends, given.backend_count, "backend", backends_);
  Owned<DeviceType> new_types = read_all(given.drivers, given.driver_count, "driver", device_types_);

  for (const auto& added : new_backends) added->info.origin = keep(origin);
  move_into(ops_, new_ops);
  move_into(backends_, new_backends);
  move_into(device_types_, new_types);
  return given.name;
}

void Registry::record(std::string_view path, bool loaded, std::string_view detail) {
  records_.push_back({sizeof(tops_plugin_info), loaded ? 1 : 0, keep(path), keep(detail)});
}

void Registry::link() {
  for (const auto& each : ops_) ops_by_name_.emplace(name_of(*each), each.get());
  std::ranges::stable_sort(backends_, std::greater(), [](const auto& each) { return each->info.priority; });
  chain_op_ = make_chain_op();
  ops_by_name_[kChainOp] = chain_op_.get();
  for (const auto& each : backends_) link(*each);
  ops_by_name_.erase(kChainOp);
}

void Registry::link(Backend& backend) {
  const tops_backend_info& info = backend.info;
  const DeviceType* type = find_named(device_types_, info.device_type);
  backend.driver = type ? &type->driver() : nullptr;
  if (type != nullptr && (type->driver().flags & TOPS_DRIVER_FLUSHES_SUBNORMALS) != 0) {
    backend.info.flags |= TOPS_BACKEND_FLUSHES_SUBNORMALS;
  }
  backend.has_device = type != nullptr || std::string_view(info.device_type) == kCpu.name;
  if (!backend.has_device) {
    record(info.origin, false,
           concat("backend ", quoted(info.name), " is unused: no driver for ", quoted(info.device_type)));
  }
  for (const tops_kernel& kernel : backend.kernels) {
    const auto found = ops_by_name_.find(kernel.op);
    if (found == ops_by_name_.end()) {
      record(info.origin, false, concat("the kernel for ", quoted(kernel.op), " is unused: no such op"));
      continue;
    }
    auto& kernels = found->second->kernels;
    if (kernel.forward) kernels[TOPS_FORWARD].push_back({&backend, kernel.forward, kernel.data});
    if (kernel.backward) kernels[TOPS_BACKWARD].push_back({&backend, kernel.backward, kernel.data});
  }
}

const tops_op& Registry::op(const char* name) const {
  const auto found = ops_by_name_.find(&require(name, "the op's name"));
  if (found == ops_by_name_.end()) not_found("op", name, ops_);
  return *found->second;
}

const Backend& Registry::backend(const char* name) const {
  const Backend* found = find_named(backends_, &require(name, "the backend's name"));
  if (found == nullptr) not_found("backend", name, backends_);
  return *found;
}

const Registry& registry() {
  // Never destroyed: other threads, and the host's own destructors, may still call while the process exits.
  static const Registry* const instance = discover().release();
  return *instance;
}

}  // namespace tops
