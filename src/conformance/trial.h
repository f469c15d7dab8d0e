// One call of the library, with its operands in one choice of layouts. It checks the guard bytes, that
// operands are unchanged and that every thread count gives the same bits. judge.h checks the values.
#pragma once

#include <string>
#include <vector>

#include "client/handles.h"
#include "conformance/layout.h"
#include "conformance/problem.h"

namespace tops::conformance {

// A backend, with a stream for each thread count that is tried on it.
struct Target {
  explicit Target(const tops_backend_info& backend);

  const char* name;
  bool flushes_subnormals;
  bool is_vendor;
  std::vector<client::Stream> streams;
};

// A slot that is read. Absent if `array` is null.
struct Operand {
  const Array* array = nullptr;
  bool shape_only = false;
};

// A slot that is written.
struct Result {
  bool wanted = false;
  Array start{};  // its type and shape, if the caller can give it, and the elements to accumulate into
  bool accumulate = false;
  const Array* over = nullptr;  // an operand that it may overwrite
};

struct Call {
  const Problem* problem = nullptr;
  tops_pass pass = TOPS_FORWARD;
  std::vector<Operand> output_grads{};
  std::vector<Operand> inputs{};
  std::vector<Operand> outputs{};
  std::vector<Result> results{};
};

// A forward call on all of a problem's inputs, whose outputs the library allocates.
Call forward_call(const Problem& problem);
client::Command command_for(const Problem& problem, const char* backend = nullptr);
// A scalar, or else a shape-only tensor.
client::Tensor placeholder(const Array& array);

struct Outcome {
  tops_code code = TOPS_OK;  // of a refusal
  std::string message{};     // likewise
  std::string fault{};       // a broken guard, a changed operand, or bits that depend on the thread count
  Arrays results{};          // with bits but no values
};

class Trial {
 public:
  // `call` must outlive this.
  Trial(const Call& call, const Placement& placement);

  Outcome run(const Target& target) const;

 private:
  class Run;

  struct Buffer {
    Image image;
    const Array* operand;  // that it holds, if any
    int result;            // that is written to it, or -1
  };

  void place_operands(const std::vector<Operand>& operands, const Placement& placement);
  void place_result(int slot, const Placement& placement);

  const Call* call_;
  std::vector<Buffer> buffers_;
};

}  // namespace tops::conformance
