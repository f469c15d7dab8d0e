// The registry's description of itself, and commands with their attributes.
#include <cstring>
#include <set>

#include "support/api.h"

namespace tops::test {
namespace {

Floats seen(Attrs attrs, const Tensor& scalar = {}) {
  attrs.push_back(int_attr("count", 3));
  return values(run("probe_attrs", {scalar}, attrs));
}

TEST_CASE("every op describes itself") {
  std::set<std::string> names;
  REQUIRE(tops_op_count() > 30);
  for (int32_t i = 0; i < tops_op_count(); ++i) {
    const tops_op* op = tops_op_at(i);
    const tops_op_info& info = *tops_op_describe(op);
    CAPTURE(info.name);
    CHECK(names.insert(info.name).second);
    CHECK(find_op(info.name) == op);
    CHECK((info.family && info.doc && info.accuracy));
    CHECK((tops_op_backend(op, TOPS_FORWARD, 0) || tops_op_decomposes(op, TOPS_FORWARD)));
    const bool has_backward = tops_op_backend(op, TOPS_BACKWARD, 0) || tops_op_decomposes(op, TOPS_BACKWARD);
    CHECK(has_backward == ((info.flags & TOPS_OP_DIFFERENTIABLE) != 0));
    for (int32_t k = -1; k < 12; ++k) {
      CHECK((tops_op_input(op, k) != nullptr) == (k >= 0 && k < info.input_count));
      CHECK((tops_op_output(op, k) != nullptr) == (k >= 0 && k < info.output_count));
      CHECK((tops_op_attr(op, k) != nullptr) == (k >= 0 && k < info.attr_count));
    }
  }
}

TEST_CASE("a plugin's op is described like any other") {
  const tops_op* op = find_op("softshrink");
  CHECK(std::string(tops_op_input(op, 0)->name) == "x");
  CHECK(tops_op_input(op, 0)->needs_inputs == 1);
  CHECK(tops_op_output(op, 0)->in_place == 1);
  CHECK(tops_op_attr(op, 0)->default_value->real == 0.5);
  CHECK(std::string(tops_op_backend(op, TOPS_BACKWARD, 0)->origin).ends_with("/plugins/softshrink.so"));
  CHECK(tops_op_backend(op, TOPS_BACKWARD, 1) == nullptr);
  CHECK(tops_command_op(Command("softshrink").get()) == op);
}

TEST_CASE("backends are listed best first") {
  REQUIRE(tops_backend_count() > 3);
  for (int32_t i = 1; i < tops_backend_count(); ++i) {
    CHECK(tops_backend_at(i - 1)->priority >= tops_backend_at(i)->priority);
  }
  const tops_op* op = find_op("probe_route");
  CHECK(std::string(tops_op_backend(op, TOPS_FORWARD, 0)->name) == "probe-high");
  CHECK(std::string(tops_op_backend(op, TOPS_FORWARD, 1)->name) == "probe-low");
}

TEST_CASE("getters answer null handles and bad indices with zero") {
  const tops_op* op = find_op("add");
  CHECK(!(tops_op_at(-1) || tops_op_at(tops_op_count()) || tops_backend_at(-1) ||
          tops_backend_at(tops_backend_count()) || tops_plugin_at(-1) ||
          tops_plugin_at(tops_plugin_count())));
  CHECK(!(tops_op_describe(nullptr) || tops_op_input(nullptr, 0) || tops_op_output(nullptr, 0) ||
          tops_op_attr(nullptr, 0) || tops_op_backend(nullptr, 0, 0) || tops_op_decomposes(nullptr, 0) ||
          tops_op_backend(op, 2, 0) || tops_op_backend(op, 0, -1) || tops_op_decomposes(op, -1) ||
          tops_command_op(nullptr)));
  CHECK(!(tops_tensor_kind(nullptr) || tops_tensor_dtype(nullptr) || tops_tensor_device(nullptr) ||
          tops_tensor_rank(nullptr) || tops_tensor_shape(nullptr) || tops_tensor_strides(nullptr) ||
          tops_tensor_count(nullptr) || tops_tensor_is_read_only(nullptr) || tops_tensor_data(nullptr) ||
          tops_tensor_is_contiguous(nullptr) || tops_tensor_byte_offset(nullptr) ||
          tops_tensor_retain(nullptr)));
  CHECK(!(tops_dtype_name(0) || tops_dtype_name(kLastDtype + 1) || tops_dtype_size(-1) ||
          tops_dtype_enabled(99)));
  CHECK(tops_error_code(nullptr) == TOPS_OK);
  CHECK(std::string(tops_error_message(nullptr)).empty());
  tops_error_release(nullptr);
  tops_tensor_release(nullptr);
  tops_command_release(nullptr);
  tops_stream_release(nullptr);
  tops_event_release(nullptr);
}

TEST_CASE("types are found by name") {
  tops_dtype found = TOPS_DTYPE_NONE;
  for (tops_dtype dtype = TOPS_BOOL; dtype <= kLastDtype; ++dtype) {
    check(tops_dtype_find(tops_dtype_name(dtype), &found));
    CHECK(found == dtype);
  }
  CHECK_ERROR(tops_dtype_find("flaot32", &found), NOT_FOUND, "'flaot32'", "did you mean 'float32'");
  CHECK(found == kLastDtype);
}

TEST_CASE("an unknown name gets the nearest as a suggestion") {
  CHECK_REFUSED(Command("mutliply"), NOT_FOUND, "unknown op 'mutliply'", "did you mean 'multiply'");
  CHECK_REFUSED(Command("CDist"), NOT_FOUND, "did you mean 'cdist'");
  CHECK_REFUSED(Command("recip"), NOT_FOUND, "did you mean 'reciprocal'");
  CHECK(message_of([] { Command("zzzzqqqq"); }) == "unknown op 'zzzzqqqq'");
  CHECK_REFUSED(seen({int_attr("axis", 0)}), NOT_FOUND, "probe_attrs: ", "did you mean 'axes'");
  CHECK_REFUSED(seen({string_attr("colour", "gren")}), ARGUMENT, "did you mean 'green'", "red, green, blue");
  CHECK_REFUSED(seen({string_attr("dtype", "int33")}), NOT_FOUND, "did you mean 'int32'");
  CHECK_REFUSED(Command("add", {}, "probe-lov"), NOT_FOUND, "backend", "did you mean 'probe-low'");
}

TEST_CASE("a message is one short line of UTF-8 whatever the caller wrote") {
  CHECK(message_of([] { Command("\n\xff\xc3\xa9\xed\xa0\x80\xe2."); }) == "unknown op '??\xc3\xa9????.'");
  CHECK(message_of([] { Command(std::string(100000, 'a').c_str()); }).size() < 200);
}

TEST_CASE("kernels get attributes in order, converted, with defaults") {
  CHECK(seen({}) == Floats{3, -1, 7, 300, -1, -1, -1, -1, -1});
  CHECK(seen({list_attr("axes", {4, 2}), dtype_attr("dtype", TOPS_INT16), string_attr("label", "ab"),
              string_attr("colour", "blue"), float_attr("scale", 0.5), bool_attr("flag", true)}) ==
        Floats{3, 1, 0.5, 402, 200, TOPS_INT16, 42, -1, -1});
  CHECK(seen({int_attr("flag", 0), int_attr("scale", 2), string_attr("dtype", "uint8"),
              int_attr("axes", 5)}) == Floats{3, 0, 2, 300, -1, TOPS_UINT8, 5, -1, -1});
  CHECK(seen({list_attr("axes", {})})[6] == 0);
  tops_attr omitted = float_attr("scale", 1);
  omitted.type = TOPS_ATTR_NONE;
  CHECK(seen({omitted})[2] == 7);
}

TEST_CASE("a scalar reaches the kernel in the type that inference chose") {
  CHECK(seen({}, Tensor::scalar_int(-5))[7] == float{TOPS_INT8});
  CHECK(seen({}, Tensor::scalar_int(-5))[8] == -5);
  CHECK(seen({}, Tensor::scalar_uint(1000))[8] == 127);
}

TEST_CASE("a command copies its attributes and outlives the one it came from") {
  std::string label = "abc";
  Shape axes = {1, 2};
  const Command command("probe_attrs",
                        {int_attr("count", 1), string_attr("label", label.c_str()), list_attr("axes", axes)},
                        "probe-low");
  label[1] = 0;
  axes[0] = 9;
  CHECK(values(command.forward({})[0]) == Floats{1, -1, 7, 300, 300, -1, 12, -1, -1});
}

TEST_CASE("bad attributes are refused by name") {
  CHECK_REFUSED(Command("probe_attrs"), ARGUMENT, "probe_attrs: attribute 'count' is required");
  CHECK_REFUSED(seen({int_attr("count", 1)}), ARGUMENT, "'count' is given twice");
  CHECK_REFUSED(seen({string_attr("scale", "2")}), ARGUMENT, "'scale' must be a float, not a string");
  CHECK_REFUSED(seen({float_attr("axes", 1)}), ARGUMENT, "'axes' must be a list of integers, not a float");
  CHECK_REFUSED(seen({int_attr("flag", 2)}), ARGUMENT, "'flag' must be a bool");
  CHECK_REFUSED(seen({dtype_attr("dtype", kLastDtype + 1)}), ARGUMENT, "'dtype' is 18");
  CHECK_REFUSED(seen({string_attr("label", nullptr)}), ARGUMENT, "'label' is a null string");
  CHECK_REFUSED(seen({int_attr(nullptr, 0)}), ARGUMENT, "name is null");
  tops_attr bad = list_attr("axes", {});
  for (const int64_t count : {int64_t{-1}, int64_t{2}, INT64_MAX}) {
    bad.count = count;
    CHECK_REFUSED(seen({bad}), ARGUMENT, "'axes' has a", "count");
  }
  bad.type = 77;
  CHECK_REFUSED(seen({bad}), ARGUMENT, "'axes'", "77");
  bad.size = 0;
  CHECK_REFUSED(seen({bad}), ARGUMENT, "size 0", "sizeof");

  tops_command* command = nullptr;
  CHECK_ERROR(tops_command_create(nullptr, nullptr, 0, &command), ARGUMENT, "name is null");
  CHECK_ERROR(tops_command_create("add", nullptr, 1, &command), ARGUMENT, "attrs is null");
  CHECK_ERROR(tops_command_create("add", &bad, -1, &command), ARGUMENT, "negative count");
  CHECK_ERROR(tops_command_create("add", nullptr, 0, nullptr), ARGUMENT, "command is null");
  CHECK_ERROR(tops_command_with_backend(nullptr, "sse2", &command), ARGUMENT, "command is null");
  CHECK(command == nullptr);
}

template <class Attr> Floats seen_through(const std::vector<Attr>& attrs) {
  tops_command* command = nullptr;
  check(tops_command_create("probe_attrs", reinterpret_cast<const tops_attr*>(attrs.data()), 2, &command));
  const Owned<tops_command, tops_command_release> owned(command);
  Tensor out;
  check(tops_forward(command, nullptr, nullptr, 0, out.slot(), 1, 0));
  return values(out);
}

TEST_CASE("structs from older and newer headers are walked by their own size") {
  struct Older {
    uint32_t size;
    tops_attr_type type;
    const char* name;
    int64_t integer;
  };
  struct Newer {
    tops_attr known;
    int64_t added;
  };
  std::vector<Newer> newer = {{int_attr("count", 4), -1}, {int_attr("scale", 5), -1}};
  for (Newer& attr : newer) attr.known.size = sizeof(Newer);
  const Floats expected = {4, -1, 5, 300, -1, -1, -1, -1, -1};
  CHECK(seen_through(newer) == expected);
  CHECK(seen_through<Older>({{sizeof(Older), TOPS_ATTR_INT, "count", 4},
                             {sizeof(Older), TOPS_ATTR_INT, "scale", 5}}) == expected);

  tops_needs needs = {offsetof(tops_needs, outputs), 9, 9, 9, 9};
  check(tops_backward_needs(Command("softshrink").get(), 1, &needs));
  CHECK(needs.size == offsetof(tops_needs, outputs));
  CHECK((needs.output_grads == 1 && needs.inputs == 1 && needs.outputs == 9 && needs.input_shapes == 9));
}

TEST_CASE("options from newer headers are taken, unless they ask for something new") {
  struct {
    tops_stream_options known;
    int64_t added;
  } options{};
  options.known.size = sizeof options;
  options.known.threads = 3;
  tops_stream* stream = nullptr;
  check(tops_stream_create(&options.known, &stream));
  CHECK(tops_stream_threads(stream) == 3);
  tops_stream_release(stream);

  options.added = int64_t{1} << 60;
  CHECK_REFUSED(check(tops_stream_create(&options.known, &stream)), UNSUPPORTED, "options", "this version");
}

}  // namespace
}  // namespace tops::test
