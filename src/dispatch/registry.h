// Every op, backend and device type. Discovery fills it once, and it never changes afterwards.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/built_in.h"
#include "dispatch/op.h"

namespace tops {

class Registry {
 public:
  // Adds all that a plugin describes or, failing, none of it. Returns the plugin's name.
  std::string_view add(const tops_plugin* plugin, std::string_view origin);

  // Notes what became of a file, a folder or a setting.
  void record(std::string_view path, bool loaded, std::string_view detail);

  // Settles who has each name, and gives ops their kernels. It comes last, as a kernel may be for an op or a
  // device of a later plugin.
  void link();

  const std::vector<std::unique_ptr<tops_op>>& ops() const { return ops_; }
  const std::vector<std::unique_ptr<Backend>>& backends() const { return backends_; }
  const std::vector<tops_plugin_info>& records() const { return records_; }

  // These are not among the ops, and no name finds them.
  const tops_op& chain_op() const { return *chain_op_; }
  const tops_op& product_op() const { return *product_op_; }
  const tops_op& stack_op() const { return *stack_op_; }

  // These fail on an unknown name.
  const tops_op& op(const char* name) const;
  const Backend& backend(const char* name) const;
  DeviceType& device_type(std::string_view name) const;

  // The one for a DLDeviceType, a plugin's before a built-in one; or null.
  DeviceType* dlpack_device_type(int32_t code) const;

  // The drivers' lists, one after another. Null past the end.
  const tops_library_info* library_at(int32_t index) const;

 private:
  const char* keep(std::string_view text) { return texts_.emplace_back(text).c_str(); }
  const char* qualify(std::string_view name) { return keep(QualifiedName(name).c_str()); }
  void link(Backend& backend);

  std::vector<std::unique_ptr<tops_op>> ops_;
  std::unique_ptr<tops_op> chain_op_;
  std::unique_ptr<tops_op> product_op_;
  std::unique_ptr<tops_op> stack_op_;
  std::unordered_map<std::string_view, tops_op*> ops_by_name_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::vector<std::unique_ptr<DeviceType>> device_types_;
  std::vector<tops_plugin_info> records_;
  std::deque<std::string> texts_;
};

// The first call runs discovery. If that runs out of memory, it fails, and the next call runs it again.
const Registry& registry();

}  // namespace tops
