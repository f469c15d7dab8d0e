// The steps of lstm and gru.
//
// weight_hh is packed once, in blocks of units that each hold all their gates. A task multiplies some samples
// by one block, and runs the cell on the products while they are in the cache. Threads either take samples
// for the whole sequence, or take blocks and meet after each phase. The bits are the same.
#include "backends/common/derived_form.h"
#include "backends/cpu/gemm/panel_product.h"
#include "backends/cpu/sequence/sequence.h"
// These need the vector primitives, which the headers above bring, and each needs those before it.
// clang-format off
#include "formula/normal.h"
#include "formula/trigonometry.h"
#include "formula/activation.h"
#include "formula/recurrent.h"
#include "backends/common/recurrent_call.h"
// clang-format on

namespace tops::cpu::sequence {
namespace {

using formula::kCellArrays;
using gemm::kPanelColumns;
using gemm::Panels;

// The most samples that are multiplied at a time.
constexpr int64_t kMaxRows = 8 * int64_t{gemm::kTileRows};
// The most panels in a block.
constexpr int kMaxPanels = 4;

// One row times several panels at once, with the bits of gemm::multiply. One panel has too few sums to keep
// the multipliers busy.
template <int Count, class T> void multiply_row(T* to, const T* row, Panels<T> panels, int64_t terms) {
  for (int64_t first = 0; first < terms; first += gemm::kChain) {
    std::array<gemm::RegisterTile<T, 1, gemm::kPanelVectors>, Count> tiles;
    for (int64_t k = first, end = std::min(first + gemm::kChain, terms); k < end; ++k) {
      const auto factor = [x = Vec<T>(row[k])](int, int) { return x; };
      TOPS_UNROLL for (int n = 0; n < Count; ++n) tiles[n].add(
          panels.data + n * panels.panel_stride + k * kPanelColumns<T>, factor);
    }
    TOPS_UNROLL for (int n = 0; n < Count; ++n) {
      tiles[n].for_each([](Vec<T>& sum, int, int) { sum = sum + 0; });
      tiles[n].write(to + n * kPanelColumns<T>, 0, first > 0);
    }
  }
}

// The weights of one phase, as the right operand of its product. In a block, the columns of each part of the
// product follow each other, padded to whole vectors.
template <class T> class PackedWeights {
  static constexpr int64_t kPanel = kPanelColumns<T>;

 public:
  PackedWeights() = default;
  PackedWeights(Call call, const RecurrentCall& problem, const CellPhase& phase, bool is_backward)
      : blocks_(blocks_of(problem, is_backward)),
        parts_(is_backward ? 1 : phase.gates),
        terms_(is_backward ? phase.gates * problem.units : problem.units) {
    View weights = problem.weights_of(phase);
    if (!is_backward) weights.transpose(0, 1);
    const int64_t count =
        element_count({round_up(parts_ * round_up(problem.units, Vec<T>::kLanes), kPanel), terms_});
    const auto pack_into = [&](const tops_operand& form) {
      data_ = elements_of<T>(form);
      parallel_ranges(call, blocks_.count(), bytes_of(count, 2 * sizeof(T)),
                      [&](int64_t begin, int64_t end, int) {
                        for (int64_t block = begin; block < end; ++block)
                          pack(matrix_at(*weights.operand()), block);
                      });
    };
    const std::array<int64_t, 4> parameters = {kDtypeOf<T>, Vec<T>::kLanes, blocks_.size, parts_};
    const int64_t bytes = checked_mul(count, sizeof(T), "the size of the packed weights");
    const tops_operand* form =
        derived_form(call, *weights.operand(), {"cpu.recurrent", parameters, bytes}, pack_into);
    if (form == nullptr) pack_into(*call.temporary(TOPS_UINT8, {bytes}));
    if (form != nullptr) data_ = elements_of<T>(*form);
  }

  // Backward has one part, and takes two panels of it for the sake of multiply_row.
  static Split blocks_of(const RecurrentCall& problem, bool is_backward) {
    return {problem.units, is_backward ? 2 * kPanel : kPanel};
  }
  int64_t part_columns(int64_t block) const { return round_up(blocks_[block].count, Vec<T>::kLanes); }

  void multiply(gemm::Strided<T> to, gemm::Strided<T> factors, int64_t rows, int64_t block) const {
    static constexpr std::array kByPanels = {multiply_row<2, T>, multiply_row<3, T>,
                                             multiply_row<kMaxPanels, T>};
    const int64_t columns = parts_ * part_columns(block);
    if (rows == 1 && columns > kPanel)
      return kByPanels[ceil_div(columns, kPanel) - 2](to.data, factors.data, panels(block), terms_);
    gemm::multiply(to, factors, panels(block), {rows, columns, terms_});
  }

 private:
  Panels<T> panels(int64_t block) const {
    return {data_ + block * blocks_.size * parts_ * terms_, kPanel, terms_ * kPanel};
  }

  void pack(Matrix weights, int64_t block) const {
    const Range units = blocks_[block];
    const int64_t width = part_columns(block);
    if (units.count < blocks_.size)
      std::fill_n(panels(block).data, round_up(parts_ * width, kPanel) * terms_, T{0});
    for (int64_t part = 0; part < parts_; ++part) {
      for (int64_t done = 0; done < units.count;) {
        const int64_t column = part * width + done;
        const int64_t count = std::min(units.count - done, kPanel - column % kPanel);
        transfer(row_major(panels(block).at(0, column), kDtypeOf<T>, kPanel),
                 weights.at(0, part * blocks_.extent + units.first + done), terms_, count);
        done += count;
      }
    }
  }

  Split blocks_ = {};
  int64_t parts_ = 0;
  int64_t terms_ = 0;
  T* data_ = nullptr;
};

// One sample's part of a block.
template <class T> struct CellRow {
  std::array<T*, kCellArrays> arrays;
  int64_t part_stride;
  int64_t product_stride;
  int64_t units;
  T limit;
  bool has_peephole;
  bool saves;
  bool is_active;
  bool follows;
};

// A vector of units.
template <class T> struct Units {
  TOPS_INLINE T* at(int array, int part) const {
    const int64_t stride = array == formula::kCellProducts ? row->product_stride : row->part_stride;
    return row->arrays[array] + part * stride + first;
  }
  TOPS_INLINE Vec<T> get(int array, int part) const { return load_some(at(array, part), count); }
  TOPS_INLINE void set(int array, int part, Vec<T> value) const { store_some(at(array, part), value, count); }

  const CellRow<T>* row;
  int64_t first;
  int64_t count;
};

template <class T, int Stage> [[gnu::flatten]] void run_cell(const CellRow<T>& given) {
  const CellRow<T> row = given;  // a copy that no store can alias
  for (int64_t first = 0; first < row.units; first += Vec<T>::kLanes) {
    const formula::RecurrentCell<Vec<T>, Units<T>> cell = {
        {&row, first, row.units - first}, row.limit, row.has_peephole, row.saves, row.is_active, row.follows};
    cell.run(Stage);
  }
}

template <class T> constexpr auto kCells = []<int... Stage>(std::integer_sequence<int, Stage...>) {
  return std::array{run_cell<T, Stage>...};
}
(std::make_integer_sequence<int, formula::kFirstStateGradient + 1>());

template <class T> class Sequence {
 public:
  Sequence(Call call, const RecurrentCall& problem, const RecurrentPass& pass)
      : call_(call),
        problem_(problem),
        pass_(pass),
        blocks_(PackedWeights<T>::blocks_of(problem, pass.is_backward())),
        phases_(std::ssize(pass.phases)),
        rounds_(problem.steps * phases_ + (pass.is_backward() ? 1 : 0)),
        factor_stride_(gemm::padded_stride<T>(problem.units * (pass.is_backward() ? problem.gates : 1))),
        factors_(call.scratch<T>(element_count({2, problem.batch, factor_stride_}))) {
    for (int64_t n = 0; n < phases_; ++n)
      weights_.at(n) = {call, problem, pass.phases[n], pass.is_backward()};
  }

  void run() const {
    // A product of one row waits for the weights about as long as one of three rows takes.
    const auto weights = static_cast<double>(problem_.gates * problem_.units * problem_.units);
    const double terms = weights * static_cast<double>(problem_.batch + 2);
    const int64_t by_blocks =
        std::min(useful_threads(call_, terms / static_cast<double>(phases_)), blocks_.count());
    const int64_t by_samples =
        std::min(useful_threads(call_, terms * static_cast<double>(problem_.steps)), problem_.batch);
    // With blocks of its own, a thread's cache need hold only their weights.
    constexpr double kCachedBytes = 512 << 10;
    const bool shares_blocks =
        by_blocks > 1 && by_blocks + (weights * sizeof(T) > kCachedBytes ? 1 : 0) > by_samples;
    const Split tasks =
        shares_blocks ? Split::into(by_blocks, blocks_.count()) : Split::into(by_samples, problem_.batch);
    const int64_t size = std::min(problem_.batch, kMaxRows) * kProductStride;
    T* products = call_.scratch<T>(tasks.count() * size);
    if (call_.is_preparing()) return;

    if (!pass_.is_backward()) {
      transfer(row_major(factors(0, 0), kDtypeOf<T>, factor_stride_), matrix_at(*problem_.state(0).operand()),
               problem_.batch, problem_.units);
    }
    for (int64_t round = 0; shares_blocks && round < rounds_; ++round) {
      call_.parallel_for(tasks.count(), [&](int64_t task, int) {
        run_round(round, {0, problem_.batch}, tasks[task], products + task * size);
      });
    }
    if (shares_blocks) return;
    call_.parallel_for(tasks.count(), [&](int64_t task, int thread) {
      const StopCheck should_stop = {call_, thread, task, tasks.count()};
      const int64_t period = static_cast<int64_t>(kTermsPerCheck / terms) + 1;
      for (int64_t round = 0; round < rounds_ && (round % period != 0 || !should_stop(round, rounds_));
           ++round)
        run_round(round, tasks[task], {0, blocks_.count()}, products + task * size);
    });
  }

 private:
  static constexpr int64_t kProductStride = kMaxPanels * kPanelColumns<T> + kCacheLine / sizeof(T);
  static constexpr double kTermsPerCheck = 1 << 18;

  // A round reads one of two buffers while it writes the other.
  T* factors(int64_t round, int64_t sample) const {
    return factors_ + (round % 2 * problem_.batch + sample) * factor_stride_;
  }
  bool is_within(int64_t sample, int64_t step) const {
    return step >= 0 && step < length_of(problem_.lengths, sample, problem_.steps);
  }

  // Every other step takes the blocks from the last, which the cache is likeliest to hold.
  void run_round(int64_t round, Range samples, Range blocks, T* products) const {
    const Split groups = Split::into(ceil_div(samples.count, kMaxRows), samples.count);
    for (int64_t n = 0; n < blocks.count; ++n) {
      const int64_t block = round / phases_ % 2 == 0 ? blocks.first + n : blocks.end() - 1 - n;
      for (int64_t group = 0; group < groups.count(); ++group)
        run_block(round, {samples.first + groups[group].first, groups[group].count}, block, products);
    }
  }

  void run_block(int64_t round, Range samples, int64_t block, T* products) const {
    const int64_t phase = round % phases_;
    const int64_t step = problem_.step_at(pass_, round / phases_);
    const int64_t earlier = problem_.step_at(pass_, round / phases_ - 1);
    const bool is_last = round == problem_.steps * phases_;
    const PackedWeights<T>& weights = weights_[phase];

    // The samples at either end that have no use for a product are left out of it.
    const int64_t source = pass_.is_backward() && phase == 0 ? earlier : step;
    int64_t first = samples.first;
    int64_t end = samples.end();
    while (first < end && !is_within(first, source)) ++first;
    while (first < end && !is_within(end - 1, source)) --end;
    if (first < end) {
      weights.multiply({products + (first - samples.first) * kProductStride, kProductStride},
                       {factors(round, first), factor_stride_}, end - first, block);
    }

    const Range units = blocks_[block];
    CellRow<T> row = {{},
                      problem_.units,
                      weights.part_columns(block),
                      units.count,
                      static_cast<T>(problem_.limit),
                      problem_.has_peephole,
                      pass_.saves,
                      false,
                      false};
    const auto cell = kCells<T>[is_last ? formula::kFirstStateGradient : pass_.phases[phase].stage];
    for (int64_t sample = samples.first; sample < samples.end(); ++sample) {
      for (int n = 0; n < kCellArrays; ++n) {
        const RecurrentCall::Array& array = problem_.arrays[n];
        if (array.memory == nullptr) continue;
        row.arrays[n] = elements_of<T>(*array.memory) + sample * array.sample_stride +
                        (is_last ? 0 : step) * array.step_stride + units.first;
      }
      row.arrays[formula::kCellProducts] = products + (sample - samples.first) * kProductStride;
      row.arrays[formula::kCellFactors] = factors(round + 1, sample) + units.first;
      row.is_active = is_within(sample, step);
      row.follows = is_within(sample, earlier);
      cell(row);
    }
  }

  Call call_;
  const RecurrentCall& problem_;
  const RecurrentPass& pass_;
  Split blocks_;
  int64_t phases_;
  int64_t rounds_;  // a round is one phase of one step
  int64_t factor_stride_;
  T* factors_;
  std::array<PackedWeights<T>, 2> weights_;
};

void run_steps(Call call, const RecurrentCall& problem, const RecurrentPass& pass) {
  problem.type == TOPS_FLOAT64 ? Sequence<double>(call, problem, pass).run()
                               : Sequence<float>(call, problem, pass).run();
}

void forward(Call call) { RecurrentCall(call).forward(run_steps); }
void backward(Call call) { RecurrentCall(call).backward(run_steps); }

}  // namespace
}  // namespace tops::cpu::sequence

namespace tops::cpu {

void add_recurrent(KernelList& kernels) {
  static constexpr std::array kKernels = {kernel<sequence::forward, sequence::backward>("lstm"),
                                          kernel<sequence::forward, sequence::backward>("gru")};
  kernels.add(kKernels);
}

}  // namespace tops::cpu
