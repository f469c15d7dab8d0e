#include "faults/shortage.h"

#include <unistd.h>

#include <array>

namespace tops::test {
namespace {

std::array<int64_t, 3> resources() {
  const int lowest_free = dup(STDOUT_FILENO);
  close(lowest_free);
  return {heap_use().blocks, heap_use().mappings, lowest_free};
}

size_t run_series(const std::function<void(Shortage&)>& series, bool is_short) {
  Shortage shortage(is_short);
  series(shortage);
  arm_failure(false);
  return shortage.digest();
}

}  // namespace

bool Shortage::is_shortage(const tops_error* error) {
  const bool is_of_file = tops_error_code(error) == TOPS_ERROR_IO;  // as a refused mapping of one is
  return tops_error_code(error) == TOPS_ERROR_MEMORY ||
         (is_of_file && std::string_view(tops_error_message(error)).ends_with("Cannot allocate memory"));
}

tops_error* Shortage::written_early() { throw std::logic_error("a call that failed has set a handle"); }

Tensors Shortage::fill(Tensors given, const std::function<tops_error*(tops_tensor**, int32_t)>& function) {
  const std::vector<tops_tensor*> before = handles(given);
  std::vector<tops_tensor*> entries = before;
  (*this)([&] { return entries == before ? function(entries.data(), count_of(entries)) : written_early(); });
  for (size_t i = 0; i < given.size(); ++i) {
    if (!given[i]) given[i] = Tensor(entries[i]);
  }
  return given;
}

Shortage::StreamHandle Shortage::stream(int32_t threads) {
  tops_stream_options options{};
  options.size = sizeof options;
  options.threads = threads;
  return make<tops_stream, tops_stream_release>(tops_stream_create, &options);
}

Shortage::CommandHandle Shortage::command(const char* op, const Attrs& attrs) {
  return make<tops_command, tops_command_release>(tops_command_create, op, attrs.data(), count_of(attrs));
}

Tensors Shortage::forward(const tops_command* command, tops_stream* stream, const Tensors& inputs,
                          Tensors outputs) {
  const std::vector<tops_tensor*> read = handles(inputs);
  outputs.resize(tops_op_describe(tops_command_op(command))->output_count);
  return fill(std::move(outputs), [&](tops_tensor** entries, int32_t count) {
    return tops_forward(command, stream, read.data(), count_of(read), entries, count, ~uint64_t{0});
  });
}

void Shortage::note(const Tensors& results) {
  for (const Tensor& x : results) {
    if (!x) continue;
    if (tops_tensor_is_contiguous(x.get()) == 0) {
      note(bits_of(x));
    } else {
      note({static_cast<const char*>(tops_tensor_data(x.get())),
            static_cast<size_t>(x.count() * tops_dtype_size(x.dtype()))});
    }
  }
}

void fail_each_allocation(const std::function<void(Shortage&)>& series) {
  const size_t expected = run_series(series, false);
  for (const Failing failing : {Failing::OnlyThatOne, Failing::AllFromThere}) {
    int64_t nth = 0;
    do {
      std::string fault;
      plan_failure(nth, failing);
      const auto before = resources();
      try {
        const bool is_right = run_series(series, true) == expected;
        fault = resources() != before ? "a leak" : is_right ? "" : "another result";
      } catch (const std::exception& error) {
        fault = error.what();
      }
      if (!fault.empty())
        FAIL(fault << ", when allocation " << nth
                   << (failing == Failing::OnlyThatOne ? " fails" : " and all later fail"));
      ++nth;
    } while (failure_was_reached());
    REQUIRE(nth > 1);
  }
}

void start_team() { Command("negative").forward({filled({1 << 20}, 0)}, {}, Stream(kTeam)); }

}  // namespace tops::test
