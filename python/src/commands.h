// From keyword arguments to a command.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "errors.h"

namespace tops::python {

// Shared, since another thread may empty the cache during a call.
using CommandRef = std::shared_ptr<const tops_command>;

// The attributes of one call. Their names and strings are borrowed from its arguments.
class Attributes {
 public:
  // `expected` is TOPS_ATTR_NONE for a name that the op lacks, which the library then reports.
  void add(const char* name, tops_attr_type expected, nb::handle value);
  // The same for `seed` or `offset` of a random op, which a plan takes anew at each run.
  void add_seed(const char* name, nb::handle value);
  void set_backend(nb::handle name);
  void set_order(nb::handle name);
  bool has_default_order() const { return order_ == TOPS_ORDER_ROW_MAJOR; }

  // Equal for equal attributes in the same order.
  const std::string& key() const { return key_; }
  void append_key_without_seed(std::string& text) const;
  std::optional<int64_t> seed() const { return seed_.value; }
  std::optional<int64_t> offset() const { return offset_.value; }
  // Whether the op is a collective.
  bool has_communicator() const { return key_.find("communicator") != std::string::npos; }
  CommandRef create_command(const char* op) const;

 private:
  friend class SavedAttributes;

  struct SeedPart {
    std::optional<int64_t> value;
    size_t position = 0;  // in the key
    size_t index = 0;     // among the attributes
  };

  void read_value(tops_attr& attr, tops_attr_type expected, nb::handle value);

  std::vector<tops_attr> attrs_;
  std::vector<std::vector<int64_t>> lists_;
  std::vector<std::vector<double>> reals_;
  const char* backend_ = nullptr;
  tops_order order_ = TOPS_ORDER_ROW_MAJOR;
  std::string key_;
  SeedPart seed_;
  SeedPart offset_;
};

// The attributes of a recorded call, which borrow nothing. Their sizes are the integers that a plan may let
// vary: all but axes, seeds, and those of a collective.
class SavedAttributes {
 public:
  explicit SavedAttributes(const Attributes& attributes);

  // Equal for attributes that differ only in their sizes and seeds.
  const std::string& structure() const { return structure_; }
  const std::vector<int64_t>& sizes() const { return sizes_; }
  bool names_backend() const { return backend_.has_value(); }
  CommandRef command_with(const char* op, std::span<const int64_t> sizes) const;

 private:
  struct Item {
    tops_attr attr;  // its name is the registry's
    std::string text;
    std::vector<int64_t> list;
    std::vector<double> reals;
    bool is_size;
  };

  std::vector<Item> items_;
  std::optional<std::string> backend_;
  std::string structure_;
  std::vector<int64_t> sizes_;
};

// The recent commands of one op.
class CommandCache {
 public:
  CommandRef get(const char* op, const Attributes& attributes);

 private:
  static constexpr size_t kCapacity = 64;
  std::unordered_map<std::string, CommandRef> commands_;
};

}  // namespace tops::python
