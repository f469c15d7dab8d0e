// Runs the narrow products' own packing, driver and micro-kernels over models of the instructions that this
// processor may lack, and then the baseline tier's real ones. It needs no library, so that it can be run
// under an emulator.
#include "narrow/models.h"

#include <deque>
#include <iostream>

#include "backends/cpu/narrow/driver.h"
#include "backends/cpu/narrow/micro_kernels.h"
#include "narrow/reference.h"

namespace tops::test {
namespace {

using namespace cpu::narrow;

// As much of the core as the driver uses. Every operand is a constant, and tasks take turns on one thread.
class Host {
 public:
  explicit Host(int32_t threads) {
    host_.parallel_for = [](const tops_call*, int64_t count, void (*task)(void*, int64_t, int32_t),
                            void* context) {
      for (int64_t i = 0; i < count; ++i) task(context, i, 0);
    };
    host_.temporary = [](const tops_call* call, tops_dtype, int32_t, const int64_t* shape,
                         const tops_operand** made) {
      *made = allocate(call, shape[0] * shape[1]);
      return kNoError;
    };
    host_.derived_form = [](const tops_call* call, const tops_operand*, const tops_form_def* def,
                            const tops_operand** made) {
      *made = allocate(call, def->bytes);
      return def->make(call, def->context, *made);
    };
    host_.should_stop = [](const tops_call*, int32_t, double) { return 0; };
    host_.need_elements = [](const tops_call*, const tops_operand*) { return kNoError; };
    call_.host = &host_;
    call_.data = this;
    call_.threads = threads;
  }

  Call call() const { return Call(&call_); }

 private:
  static constexpr tops_error* kNoError = nullptr;
  struct alignas(64) Line {
    std::array<uint8_t, 64> bytes;
  };

  // It is filled with NaNs, since a kernel may not count on zeros.
  static const tops_operand* allocate(const tops_call* call, int64_t bytes) {
    Host& self = *static_cast<Host*>(const_cast<void*>(call->data));
    Line line;
    line.bytes.fill(0xff);
    tops_operand& made = self.operands_.emplace_back();
    made.data = self.memory_.emplace_back(ceil_div(bytes, sizeof(Line)), line).data();
    return &made;
  }

  tops_host host_ = {};
  tops_call call_ = {};
  std::deque<std::vector<Line>> memory_;
  std::deque<tops_operand> operands_;
};

template <class T> View view_of(const Lines<T>& lines) {
  const std::array<int64_t, 2> shape = {lines.count, lines.depth};
  const std::array<int64_t, 2> strides = {lines.depth, 1};
  return View({sizeof(tops_operand), TOPS_KIND_DENSE, cpu::kDtypeOf<T>, 2, shape.data(), strides.data(),
               const_cast<T*>(lines.elements.data()), 0});
}

template <class Sum, class A, class B>
std::vector<Sum> product(const Config& config, const Lines<A>& a, const Lines<B>& b, int32_t threads) {
  Host host(threads);
  std::vector<Sum> out(a.count * b.count);
  PackedFactor factor(config, view_of(b));
  if (!factor.load(host.call())) throw std::logic_error("b has no form");
  const auto write = [&](const Block& block) {
    for (int64_t row = 0; row < block.rows.count; ++row) {
      std::copy_n(static_cast<Sum*>(block.values) + row * block.stride, block.columns.count,
                  &out[(block.rows.first + row) * b.count + block.columns.first]);
    }
  };
  multiply(host.call(), cpu::gemm::Rows::along_last_axis(*view_of(a).operand()), std::array{&factor}, write);
  return out;
}

std::string first_fault(const Config& config, int64_t rows, std::mt19937& engine) {
  const auto depth = static_cast<int64_t>(32 + engine() % 140);
  const auto columns = static_cast<int64_t>(32 + engine() % (rows % 3 == 0 ? 220 : 70));
  const int32_t threads = rows % 2 == 0 ? 1 : 16;
  if (config.scheme != Scheme::Exact) {
    const Content content = engine() % 3 == 0 ? Content::Hostile : Content::Ordinary;
    const Lines<float> a = float_lines(rows, depth, content, engine);
    const Lines<float> b = float_lines(columns, depth, content, engine);
    return first_fault(a, b, config.scheme == Scheme::Int8, product<float>(config, a, b, threads));
  }
  const auto b = byte_lines<int8_t>(columns, depth, engine);
  const auto is_exact = [&](const auto& a) {
    return product<int32_t>(config, a, b, threads) == exact_product(a, b);
  };
  if (!is_exact(byte_lines<int8_t>(rows, depth, engine))) return "the product of int8 is wrong";
  return is_exact(byte_lines<uint8_t>(rows, depth, engine)) ? "" : "the product of uint8 is wrong";
}

int count_failures() {
  std::vector<std::pair<std::string, Config>> configs = {
      {"AVX-512 BW, 8 bits", byte_pair_config<AvxModel<64>>()},
      {"AVX-512 BW, exact", widened_byte_config<AvxModel<64>>(Scheme::Exact)},
      {"AVX-512 BW, bfloat16", widened_bfloat_config<AvxModel<64>>()},
      {"AVX-512 BF16", bfloat_pair_config<AvxModel<64>>()},
      {"AMX-BF16", amx_config<AmxModel>(Scheme::Bfloat16)}};
  for (const Scheme scheme : {Scheme::Int8, Scheme::Exact}) {
    configs.emplace_back("AVX-VNNI", byte_quad_config<AvxModel<32>>(scheme, Encoding::Unsigned));
    configs.emplace_back("AVX-512 VNNI", byte_quad_config<AvxModel<64>>(scheme, Encoding::Unsigned));
    configs.emplace_back("AMX-INT8", amx_config<AmxModel>(scheme));
  }
  for (const Scheme scheme : {Scheme::Int8, Scheme::Exact, Scheme::Bfloat16}) {
    if (const Config* config = find_config(scheme)) configs.emplace_back("the baseline tier", *config);
  }
  int failures = 0;
  for (const auto& [name, config] : configs) {
    std::mt19937 engine(1);
    for (const int64_t rows : {1, 2, 3, 4, 5, 6, 9, 16, 17, 33, 101}) {
      const std::string fault = first_fault(config, rows, engine);
      if (fault.empty()) continue;
      std::cout << name << ", " << rows << " rows: " << fault << '\n';
      ++failures;
    }
  }
  std::cout << configs.size() << " configs, " << failures << " failures\n";
  return failures;
}

}  // namespace
}  // namespace tops::test

int main() try { return tops::test::count_failures() == 0 ? 0 : 1; } catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
