// tops_host.derived_form, through a plugin, on the CPU and on a device whose work runs only when it is waited
// for.
#include <dlpack/dlpack.h>

#include "constants/support.h"
#include "support/plugins/mock_device.h"

namespace tops::test {
namespace {

class Forms {
 protected:
  Forms() = default;
  ~Forms() { state.on_make = nullptr; }

  Tensor through_form(const Tensor& x, const Stream& stream = {}) const {
    return probe.forward({x}, {}, stream)[0];
  }

  FormsState& state = fresh_forms_state();
  const Command probe{"probe_form"};
  const Tensor plain = noise({4, 1 << 14});
  const Tensor frozen = constant(plain);
};

TEST_CASE_METHOD(Forms, "a plugin's form is made once for each view, and only of a constant") {
  CHECK(is_same(through_form(plain), plain));
  CHECK(state.makes == 0);
  for (int i = 0; i < 3; ++i) CHECK(is_same(through_form(frozen.slice(0, 0, 4)), plain));
  CHECK((state.makes == 1 && state.calls_with_form == 3 && state.restores == 0));
  CHECK(is_same(through_form(transposed(frozen)), run("copy", {transposed(plain)})));
  CHECK(state.makes == 2);
  CHECK(derived_bytes(frozen) == 2 * byte_count(plain));
}

TEST_CASE_METHOD(Forms, "only the elements that are needed are restored, and only once") {
  for (int64_t row = 0; row < 4; ++row) through_form(frozen.slice(0, row, row + 1));
  CHECK(state.restores == 0);
  for (int i = 0; i < 3; ++i) {
    CHECK(is_same(run("copy", {frozen.slice(0, 1, 2)}), plain.slice(0, 1, 2)));
    through_form(frozen.slice(0, 1, 2));
  }
  CHECK(state.restores == 1);
  CHECK(is_same(run("copy", {frozen}), plain));
  CHECK(state.restores == 4);
}

TEST_CASE_METHOD(Forms, "a form that fails is dropped, and a lack of memory is no error") {
  state.on_make = [](const tops_call*) -> tops_code { return TOPS_ERROR_MEMORY; };
  CHECK(is_same(through_form(frozen), plain));
  state.on_make = [](const tops_call*) -> tops_code { return TOPS_ERROR_INTERNAL; };
  CHECK_REFUSED(through_form(frozen), INTERNAL, "the test asked for this");
  CHECK(derived_bytes(frozen) == 0);
  state.on_make = nullptr;
  CHECK(is_same(through_form(frozen), plain));
  CHECK(state.calls_with_form == 1);
}

TEST_CASE_METHOD(Forms, "a form is dropped if its call is cancelled meanwhile") {
  const Stream stream(1);
  static tops_stream* running = nullptr;
  running = stream.get();
  state.on_make = [](const tops_call*) -> tops_code {
    tops_stream_cancel(running);
    return 0;
  };
  CHECK_REFUSED(through_form(frozen, stream), CANCELLED, "cancelled");
  CHECK(derived_bytes(frozen) == 0);
  CHECK(is_same(run("copy", {frozen}), plain));
}

TEST_CASE_METHOD(Forms, "a plan makes a form in its first run, and not when it is compiled") {
  const Graph graph;
  const Plan plan = graph.output({graph.ops()("probe_form", {frozen})}).compile();
  CHECK(state.makes == 0);
  for (int i = 0; i < 2; ++i) CHECK(is_same(plan.run()[0], plain));
  CHECK((state.makes == 1 && state.calls_with_form == 2 && state.restores == 0));
}

TEST_CASE_METHOD(Forms, "on a device, a form is ready for any stream, and outlasts the work that reads it") {
  const MockState& mock = state_of<MockState>(MOCK_PLUGIN, "mock_state");
  const tops_device* device = nullptr;
  check(tops_device_find("mock", &device));
  const Tensor row = plain.slice(0, 1, 2);
  through_form(frozen);
  {
    const Stream first(1, device);
    const Stream second(1, device);
    Tensor there = constant(frozen.slice(0, 1, 2), first);
    CHECK(tops_tensor_device(there.get()) == device);
    CHECK(constant(there, second).get() == there.get());
    CHECK(is_same(run("copy", {constant(there)}), row));

    // A handle that is given out is a copy's.
    DLManagedTensorVersioned* managed = nullptr;
    check(tops_tensor_to_dlpack(there.slice(1, 5, 9).get(), &managed));
    CHECK(managed->dl_tensor.data != tops_tensor_data(there.get()));
    CHECK(
        is_same(run("copy", {constant(Tensor::make(tops_tensor_from_dlpack, managed))}), row.slice(1, 5, 9)));

    through_form(there, first);
    const Tensor result = through_form(there, second);
    CHECK((state.makes == 2 && state.calls_with_form == 3));
    there = Tensor();
    second.wait();
    CHECK(is_same(run("copy", {constant(result)}), row));
  }
  CHECK((mock.violations == 0 && mock.live_bytes == 0));
}

}  // namespace
}  // namespace tops::test
