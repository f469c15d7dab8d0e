// How a built-in op is declared. Each family's file adds its ops to the catalogue.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/attr_spec.h"
#include "base/call.h"
#include "base/elementwise.h"

namespace tops::ops {

constexpr uint64_t bit(int slot) { return uint64_t{1} << slot; }

// What a gradient needs beside the gradient of one output.
struct Needs {
  uint64_t inputs = 0;
  uint64_t input_shapes = 0;
  uint64_t outputs = 0;
  int output_grad = 0;
};

class Slot {
 public:
  Slot(const char* name, const char* doc = "") : info_{sizeof(tops_slot_info), 0, name, doc, 0, 0, 0, 0, 0} {}

  Slot optional() const { return flagged(TOPS_SLOT_OPTIONAL); }
  Slot variadic() const { return flagged(TOPS_SLOT_VARIADIC); }
  // For an output.
  Slot differentiable() const { return flagged(TOPS_SLOT_DIFFERENTIABLE); }
  // For an input.
  Slot gradient(Needs needs) const;
  Slot in_place(uint64_t mask) const;

  const tops_slot_info& info() const { return info_; }

 private:
  Slot flagged(uint32_t flag) const;

  tops_slot_info info_;
};

inline Slot output(const char* doc = "") { return Slot("out", doc).differentiable(); }

struct Op {
  const char* name;
  const char* doc;
  std::vector<Slot> inputs;
  std::vector<Slot> outputs;
  std::vector<AttrSpec> attrs = {};
  std::vector<uint64_t> input_masks = {};
  uint32_t flags = 0;  // TOPS_OP_DIFFERENTIABLE follows from the slots
  ErrorBounds bounds = {};
  std::string accuracy = {};
  tops_call_fn infer = nullptr;
  tops_call_fn forward = nullptr;
  tops_call_fn backward = nullptr;
  const void* data = nullptr;
};

// Holds what the C descriptions point at.
class Catalogue {
 public:
  void add(const char* family, Op declared);
  std::vector<tops_op_def> definitions() const;

 private:
  struct Attr {
    std::vector<std::string> choices;
    std::vector<const char*> choice_names;
    tops_attr default_value;
  };
  struct Entry {
    Op op;
    tops_op_info info;
    std::vector<tops_slot_info> inputs;
    std::vector<tops_slot_info> outputs;
    std::vector<tops_attr_info> attrs;
  };

  tops_attr_info describe(const AttrSpec& spec);

  std::deque<Attr> attrs_;
  std::deque<Entry> entries_;
};

// Each file of ops defines `void add_NAME(Catalogue&)`, and has a line in families.cpp. This calls them all.
void add_all(Catalogue& catalogue);

}  // namespace tops::ops
