#include "dispatch/registry.h"

#include <algorithm>
#include <iterator>

#include "base/fused_product.h"
#include "base/names.h"
#include "core/sized.h"
#include "dispatch/chain_op.h"
#include "dispatch/discovery.h"
#include "platform/fork.h"

namespace tops {
namespace {

template <class T> using Owned = std::vector<std::unique_ptr<T>>;

std::string_view name_of(const tops_op& op) { return op.listed.name; }
std::string_view name_of(const Backend& backend) { return backend.info.name; }
std::string_view name_of(const DeviceType& type) { return type.driver().device_type; }

// Among the built-in items, or among the plugins'.
template <class T> T* find_among(const Owned<T>& items, bool built_in, std::string_view name) {
  const auto found = std::ranges::find_if(items, [&](const auto& item) {
    return item->is_built_in == built_in && unqualified(name_of(*item)) == name;
  });
  return found == items.end() ? nullptr : found->get();
}

template <class T> T* find_named(const Owned<T>& items, std::string_view name) {
  T* of_plugin = find_among(items, false, name);
  return of_plugin != nullptr ? of_plugin : find_among(items, true, unqualified(name));
}

template <class T> bool is_hidden(const Owned<T>& items, const T& item) {
  return item.is_built_in && find_among(items, false, name_of(item)) != nullptr;
}

template <class T>
[[noreturn]] void not_found(const char* what, std::string_view name, const Owned<T>& items,
                            Names known = {}) {
  for (const auto& item : items) known.push_back(name_of(*item));
  fail(TOPS_ERROR_NOT_FOUND, unknown_name(what, name, known));
}

std::unique_ptr<tops_op> read(const tops_op_def& def) { return std::make_unique<tops_op>(def); }

std::unique_ptr<Backend> read(const tops_backend_def& def) {
  check_name(def.name, "a backend");
  check_reference(def.device_type, "a backend's device type");
  require_array(def.kernels, def.kernel_count, "kernels");
  auto backend = std::make_unique<Backend>();
  backend->info = {sizeof(tops_backend_info), def.priority, def.name, def.device_type, nullptr, def.flags};
  for (int32_t i = 0; i < def.kernel_count; ++i) {
    backend->kernels.push_back(read_sized_at(def.kernels, i, "kernels"));
    backend->kernels.back().size = def.kernels->size;  // it tells which version the plugin was built for
    check_reference(backend->kernels.back().op, "a kernel's op");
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
  if (d.queue_is_captured && !d.capture_notify)
    fail(TOPS_ERROR_ARGUMENT, "the driver for ", quoted(d.device_type), " lacks capture_notify");
  return std::make_unique<DeviceType>(d);
}

// Reads one of a plugin's arrays. Only a built-in item and a plugin's may share a name.
template <class Def, class T>
Owned<T> read_all(const Def* defs, int32_t count, const char* what, bool built_in, const Owned<T>& existing) {
  const std::string array = concat("the array of ", what, "s");
  require_array(defs, count, array.c_str());
  Owned<T> items;
  for (int32_t i = 0; i < count; ++i) {
    std::unique_ptr<T> item = read(read_sized_at(defs, i, array.c_str()));
    const std::string_view name = name_of(*item);
    item->is_built_in = built_in;
    if (find_among(existing, built_in, name) || find_among(items, built_in, name)) {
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

std::string_view Registry::add(const tops_plugin* plugin, std::string_view origin) {
  const tops_plugin given = read_sized(plugin, "the plugin's description");
  if (given.abi_version != TOPS_ABI_VERSION) {
    fail(TOPS_ERROR_ARGUMENT, "it was built for ABI version ", given.abi_version, ", not ", TOPS_ABI_VERSION);
  }
  const bool built_in = is_qualified(&require(given.name, "the plugin's name"));
  Owned<tops_op> new_ops = read_all(given.ops, given.op_count, "op", built_in, ops_);
  Owned<Backend> new_backends = read_all(given.backends, given.backend_count, "backend", built_in, backends_);
  Owned<DeviceType> new_types =
      read_all(given.drivers, given.driver_count, "driver", built_in, device_types_);

  for (const auto& added : new_backends) added->info.origin = keep(origin);
  move_into(ops_, new_ops);
  move_into(backends_, new_backends);
  move_into(device_types_, new_types);
  return unqualified(given.name);
}

void Registry::record(std::string_view path, bool loaded, std::string_view detail) {
  records_.push_back({sizeof(tops_plugin_info), loaded ? 1 : 0, keep(path), keep(detail)});
}

void Registry::link() {
  for (const auto& each : ops_) {
    if (is_hidden(ops_, *each)) each->listed.name = qualify(each->info.name);
    ops_by_name_.emplace(name_of(*each), each.get());
    if (each->is_built_in) ops_by_name_.emplace(qualify(each->info.name), each.get());
  }
  for (const auto& each : backends_) {
    if (is_hidden(backends_, *each)) each->info.name = qualify(name_of(*each));
  }
  for (const auto& each : device_types_) {
    if (is_hidden(device_types_, *each)) each->rename(qualify(name_of(*each)));
  }
  std::ranges::stable_sort(backends_, std::greater(), [](const auto& each) { return each->info.priority; });
  chain_op_ = make_chain_op();
  product_op_ = make_product_op();
  stack_op_ = make_stack_op();
  // Backends register kernels for these, but nobody can look them up afterwards.
  const std::array hidden = {chain_op_.get(), product_op_.get(), stack_op_.get()};
  const std::array names = {QualifiedName(kChainOp), QualifiedName(kFusedProductOp),
                            QualifiedName(kConvStackOp)};
  for (size_t n = 0; n < hidden.size(); ++n) ops_by_name_[names[n].c_str()] = hidden[n];
  for (const auto& each : backends_) link(*each);
  for (const QualifiedName& name : names) ops_by_name_.erase(name.c_str());
}

void Registry::link(Backend& backend) {
  tops_backend_info& info = backend.info;
  const auto meant = [&](const char* name) {
    return std::string(backend.is_built_in ? QualifiedName(name).c_str() : name);
  };
  const DeviceType* type = find_named(device_types_, meant(info.device_type));
  const bool is_cpu = unqualified(info.device_type) == kCpu.name;
  if (type != nullptr || is_cpu) info.device_type = is_cpu ? kCpu.name : type->driver().device_type;
  backend.driver = type ? &type->driver() : nullptr;
  if (type != nullptr && (type->driver().flags & TOPS_DRIVER_FLUSHES_SUBNORMALS) != 0) {
    info.flags |= TOPS_BACKEND_FLUSHES_SUBNORMALS;
  }
  backend.has_device = type != nullptr || is_cpu;
  if (!backend.has_device) {
    record(info.origin, false,
           concat("backend ", quoted(info.name), " is unused: no driver for ", quoted(info.device_type)));
  }
  for (const tops_kernel& kernel : backend.kernels) {
    const auto found = ops_by_name_.find(meant(kernel.op));
    if (found == ops_by_name_.end()) {
      record(info.origin, false, concat("the kernel for ", quoted(kernel.op), " is unused: no such op"));
      continue;
    }
    auto& kernels = found->second->kernels;
    const bool takes_complex = (kernel.flags & TOPS_KERNEL_TAKES_COMPLEX) != 0;
    if (kernel.forward) {
      kernels[TOPS_FORWARD].push_back({&backend, kernel.forward, kernel.prepare_forward, kernel.data,
                                       kernel.derived_inputs, takes_complex});
    }
    if (kernel.backward) {
      kernels[TOPS_BACKWARD].push_back(
          {&backend, kernel.backward, kernel.prepare_backward, kernel.data, 0, takes_complex});
    }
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

DeviceType& Registry::device_type(std::string_view name) const {
  DeviceType* found = find_named(device_types_, name);
  if (found == nullptr) not_found("device", name, device_types_, {kCpu.name});
  return *found;
}

DeviceType* Registry::dlpack_device_type(int32_t code) const {
  for (const bool built_in : {false, true}) {
    for (const auto& type : device_types_) {
      if (code != 0 && type->is_built_in == built_in && type->driver().dlpack_device_type == code)
        return type.get();
    }
  }
  return nullptr;
}

const tops_library_info* Registry::library_at(int32_t index) const {
  for (const auto& type : device_types_) {
    const auto at = type->driver().library_at;
    for (int32_t i = 0; at != nullptr && index >= 0; ++i, --index) {
      const tops_library_info* library = at(i);
      if (library == nullptr) break;
      if (index == 0) return library;
    }
  }
  return nullptr;
}

const Registry& registry() {
  // Never destroyed: other threads, and the host's own destructors, may still call while the process exits.
  return *made_once([] { return discover().release(); });
}

}  // namespace tops
