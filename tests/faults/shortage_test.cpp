// The rest of the API, with every allocation failing in turn.
#include "faults/shortage.h"

#include <dlpack/dlpack.h>
#include <tensorops/graph.h>
#include <tensorops/io.h>

#include <array>
#include <catch2/generators/catch_generators.hpp>

#include "support/scratch_folder.h"

namespace tops::test {
namespace {

using Pair = std::array<int64_t, 2>;

TEST_CASE("tensors, views and DLPack survive the failure of each allocation") {
  NEEDS_HEAP();
  fail_each_allocation([](Shortage& call) {
    std::array<float, 6> elements = {1, 2, 3, 4, 5, 6};
    int releases = 0;
    const auto count_release = [](void* count) { ++*static_cast<int*>(count); };
    const tops_wrap_options options = {sizeof options, 0, nullptr, 0, count_release, &releases};
    const Pair shape = {2, 3};
    Tensor x =
        call.tensor(tops_tensor_wrap, elements.data(), TOPS_FLOAT32, 2, shape.data(), nullptr, &options);
    x = call.tensor(tops_tensor_reshape, x.get(), 2, Pair{3, -1}.data());
    x = call.tensor(tops_tensor_permute, x.get(), 2, Pair{1, 0}.data());
    x = call.tensor(tops_tensor_slice, x.get(), 0, 1, 2, 1);
    x = call.tensor(tops_tensor_broadcast, x.get(), 2, shape.data());
    x = call.tensor(tops_tensor_flip, x.get(), 1);
    DLManagedTensorVersioned* managed = nullptr;
    call(tops_tensor_to_dlpack, x.get(), &managed);
    x = call.tensor(tops_tensor_from_dlpack, managed);
    if (values(x) != Floats{6, 4, 2, 6, 4, 2} || releases != 0) throw std::logic_error("the view is wrong");
    x = Tensor();
    if (releases != 1) throw std::logic_error("the memory was not released once");
    const Tensors others = {call.tensor(tops_tensor_create, nullptr, TOPS_FLOAT32, 2, shape.data()),
                            call.tensor(tops_tensor_create_pinned, nullptr, TOPS_FLOAT32, 2, shape.data()),
                            call.tensor(tops_tensor_shape_only, TOPS_FLOAT32, 2, shape.data()),
                            call.tensor(tops_scalar_float, 1.5)};
    call.finish();
  });
}

TEST_CASE("commands, streams and events survive the failure of each allocation") {
  NEEDS_HEAP();
  const Tensor x = counting({2, 3});
  const Shape axes = {0};
  const Attrs attrs = {list_attr("axes", axes)};
  fail_each_allocation([&](Shortage& call) {
    const auto stream = call.stream(0);
    const auto anywhere = call.command("sum", attrs);
    const auto sum = call.make<tops_command, tops_command_release>(tops_command_with_backend, anywhere.get(),
                                                                   tops_backend_at(0)->name);
    const auto ordered = call.make<tops_command, tops_command_release>(tops_command_with_order, sum.get(),
                                                                       TOPS_ORDER_LIKE_INPUTS);
    call.note(call.forward(ordered.get(), stream.get(), {x}));
    const tops_tensor* input = x.get();
    const Tensors inferred = call.fill(
        Tensors(1), [&](tops_tensor** out, int32_t n) { return tops_infer(sum.get(), &input, 1, out, n); });
    call.note(std::to_string(inferred[0].count()));
    call.note(call.forward(sum.get(), stream.get(), {x}));
    // A list too long for the stack.
    call.note(call.forward(call.command("concat").get(), nullptr, Tensors(20, x)));
    const auto event = call.make<tops_event, tops_event_release>(tops_event_record, stream.get());
    call(tops_stream_wait_event, stream.get(), event.get());
    call(tops_stream_wait, stream.get());
    call.finish();
  });
}

TEST_CASE("a refusal survives the failure of each allocation for its message") {
  NEEDS_HEAP();
  const Tensors unequal = {counting({2}), counting({3})};
  fail_each_allocation([&](Shortage& call) {
    call.note(message_of([&] { call.command("ad"); }));
    call.note(message_of([&] { call.command("sum", {int_attr("axis", 0)}); }));
    call.note(message_of([&] { call.forward(call.command("add").get(), nullptr, unequal); }));
    call.note(message_of([&] { call.tensor(tops_npy_load, "/no/such/folder/x.npy"); }));
  });
}

TEST_CASE("threaded work survives the failure of each allocation") {
  NEEDS_HEAP();
  const Tensor x = counting({512, 512});
  const Tensor points = run("sin", {counting({1500, 16})});
  const Attrs radius = {float_attr("radius", 0.05)};
  start_team();
  fail_each_allocation([&](Shortage& call) {
    const auto stream = call.stream(kTeam);
    call.note(call.forward(call.command("add").get(), stream.get(), {x, x.permute({1, 0})}));
    call.note(call.forward(call.command("sum").get(), stream.get(), {x}));
    call.finish();
  });
  // Its tasks allocate, on whichever thread they run.
  fail_each_allocation([&](Shortage& call) {
    const auto stream = call.stream(kTeam);
    call.note(call.forward(call.command("radius_search", radius).get(), stream.get(), {points}));
    call.finish();
  });
}

TEST_CASE("a graph survives the failure of each allocation, from recording to running") {
  NEEDS_HEAP();
  const tops_compile_options options = {sizeof options, GENERATE(0, 1), 0};
  const Tensor data = run("sin", {counting({4, 3})});
  const Tensor weights = run("cos", {counting({4, 3})});
  const Tensor half = Tensor::scalar_float(0.5);
  fail_each_allocation([&](Shortage& call) {
    const Tensor total = filled({4, 3}, 0);
    const auto graph = call.make<tops_graph, tops_graph_release>(tops_graph_create, nullptr);
    tops_stream* recorder = tops_graph_stream(graph.get());
    const auto record = [&](const char* op, const Tensors& inputs, const Tensor& out = {}) {
      return call.forward(Command(op).get(), recorder, inputs, {out})[0];
    };
    const Tensor x = call.tensor(tops_graph_input, graph.get(), data.get());
    const Tensor w = call.tensor(tops_graph_bind, graph.get(), weights.get());
    const Tensor product =
        record("matmul", {x, call.tensor(tops_tensor_permute, w.get(), 2, Pair{1, 0}.data())});
    const Tensor fixed = call.tensor(tops_graph_detach, graph.get(), product.get());
    const Tensor loss =
        record("sum", {record("multiply", {record("tanh", {record("add", {product, half})}), fixed})});
    const std::vector<tops_tensor*> by = handles({x, w});
    const Tensors gradients = call.fill(Tensors(2), [&](tops_tensor** entries, int32_t count) {
      return tops_graph_grad(graph.get(), loss.get(), nullptr, by.data(), count, entries);
    });
    record("add", {total, gradients[0]}, total);
    const Command sine("sin");
    const Tensors by_hand = call.fill(Tensors(1), [&](tops_tensor** entries, int32_t count) {
      return tops_backward(sine.get(), recorder, &by[1], 1, by.data(), 1, nullptr, 0, entries, count, 1, 0);
    });
    for (const Tensor& output : {loss, gradients[1], by_hand[0], x})
      call(tops_graph_output, graph.get(), output.get());

    const auto stream = call.stream(1);
    const auto plan =
        call.make<tops_plan, tops_plan_release>(tops_graph_compile, graph.get(), stream.get(), &options);
    const char* dot = nullptr;
    call(tops_plan_dot, plan.get(), &dot);
    // A refused call leaves the graph as it was, and so the plan too.
    call.note(std::to_string(tops_plan_describe(plan.get())->command_count));
    const tops_tensor* input = data.get();
    call.note(call.fill(Tensors(4), [&](tops_tensor** entries, int32_t count) {
      return tops_plan_run(plan.get(), &input, 1, entries, count);
    }));
    call.note({total});
    call.finish();
  });
}

TEST_CASE("the file formats survive the failure of each allocation") {
  NEEDS_HEAP();
  const ScratchFolder folder;
  const std::string path = folder / "a name that is too long for a small string";
  const Tensor x = counting({3, 4}).permute({1, 0});
  fail_each_allocation([&](Shortage& call) {
    call(tops_npy_save, path.c_str(), x.get());
    call.note(
        {call.tensor(tops_npy_load, path.c_str()), call.tensor(tops_npy_load_rows, path.c_str(), 1, 3)});
    call.note(std::to_string(call.tensor(tops_npy_describe, path.c_str()).count() + folder.entry_count()));
  });
  const std::array<const char*, 2> names = {"model.layers.0.weight", "b"};
  const std::vector<tops_tensor*> tensors = handles({x, x});
  fail_each_allocation([&](Shortage& call) {
    call(tops_safetensors_save, path.c_str(), names.data(), tensors.data(), 2, names.data(), names.data(), 2);
    const auto file =
        call.make<tops_safetensors, tops_safetensors_release>(tops_safetensors_open, path.c_str());
    call.note({call.tensor(tops_safetensors_tensor, file.get(), names[0])});
    call.note(tops_safetensors_metadata(file.get(), names[0]) + std::to_string(folder.entry_count()));
    call.finish();
  });
  const std::string index =
      folder.write("index", R"({"weight_map":{"b":"a name that is too long for a small string"}})");
  fail_each_allocation([&](Shortage& call) {
    const auto file =
        call.make<tops_safetensors, tops_safetensors_release>(tops_safetensors_open, index.c_str());
    call.note({call.tensor(tops_safetensors_tensor, file.get(), names[1])});
    call.finish();
  });
  const std::string first_part = folder / "a name that is too long-00001-of-00002.gguf";
  const tops_gguf_value words = {sizeof words, TOPS_GGUF_STRING, 1, 2, static_cast<const void*>(names.data()),
                                 nullptr};
  const tops_gguf_value* value = &words;
  fail_each_allocation([&](Shortage& call) {
    call.make<tops_gguf_writer, tops_gguf_writer_release>(tops_gguf_writer_create, path.c_str(), names.data(),
                                                          tensors.data(), nullptr, 2, names.data(), &value,
                                                          1);
    call(tops_gguf_save, first_part.c_str(), names.data(), tensors.data(), nullptr, 2, names.data(), &value,
         1);
    const auto file = call.make<tops_gguf, tops_gguf_release>(tops_gguf_open, first_part.c_str());
    call.note({call.tensor(tops_gguf_tensor, file.get(), names[1])});
    call.note(tops_gguf_value_string(tops_gguf_metadata(file.get(), names[0]), 1, nullptr));
    call.note(
        std::to_string(call.tensor(tops_gguf_describe, file.get(), names[0]).count() + folder.entry_count()));
    call.finish();
  });
  const tops_npz_save_options options = {sizeof options, 1};
  fail_each_allocation([&](Shortage& call) {
    call(tops_npz_save, path.c_str(), names.data(), tensors.data(), 2, &options);
    const auto file = call.make<tops_npz, tops_npz_release>(tops_npz_open, path.c_str());
    call.note({call.tensor(tops_npz_tensor, file.get(), names[0])});
    call.note(std::to_string(folder.entry_count()));
    call.finish();
  });
}

}  // namespace
}  // namespace tops::test
