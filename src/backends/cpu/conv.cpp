// conv, with no window written out.
//
// The padded image is split by the remainders of its coordinates over the strides. In each such phase, one
// place of the kernel reads neighbouring elements for neighbouring outputs. With outputs numbered on a
// phase's own grid, that holds across the ends of rows too, at the price of some that are thrown away. So
// each term of the sum is a run of one phase of one channel, at a fixed offset.
#include <vector>

#include "backends/cpu/kernels.h"
#include "backends/cpu/small_products.h"
#include "layout/windows.h"

namespace tops::cpu {
namespace {

using pairs::Range;
using pairs::Scratch;

// Images of fewer axes have ones in front.
using Triple = std::array<int64_t, 3>;

Triple triple(const Dims& values, int64_t in_front) {
  Triple result = {in_front, in_front, in_front};
  std::copy_backward(values.begin(), values.end(), result.end());
  return result;
}

// [batch, channels, ...]
struct Images {
  explicit Images(const tops_operand& x)
      : corner{address_of(x), x.dtype, x.strides[1], 1},
        sample_stride(x.strides[0]),
        extents(triple({x.shape + 2, x.rank - 2}, 1)),
        strides(triple({x.strides + 2, x.rank - 2}, 0)) {}

  // A row for each channel from that one on, and a column for every `step`-th element from that place.
  Matrix at(int64_t sample, int64_t channel, const Triple& place, int64_t step) const {
    Matrix matrix = corner.at(channel, sample * sample_stride + place[0] * strides[0] +
                                           place[1] * strides[1] + place[2] * strides[2]);
    matrix.col_stride = step < extents[2] ? step * strides[2] : 0;
    return matrix;
  }

  Matrix corner;
  int64_t sample_stride;
  Triple extents;
  Triple strides;
};

struct Plan {
  struct Tap {
    int64_t phase;
    int64_t shift;
  };

  explicit Plan(Call call)
      : Plan(call, Windows::over(call, spatial(*call.input(1)), spatial(*call.input(0)))) {}

  // Calls visit(index, place, count) for the parts of a range of the grid that each lie in one row.
  template <class Visit> void for_each_row(Range range, Visit visit) const {
    for (int64_t index = range.first, count = 0; index < range.end(); index += count) {
      const Triple place = {index / grid[2] / grid[1], index / grid[2] % grid[1], index % grid[2]};
      count = std::min(grid[2] - place[2], range.end() - index);
      visit(index, place, count);
    }
  }

  Images x;
  Images out;
  Triple stride;
  Triple before;
  Triple grid;
  int64_t channels;  // of a group
  int64_t outputs;
  std::vector<Triple> phases;
  std::vector<Tap> taps;
  int64_t places;  // of the grid, up to the last that is kept

 private:
  Plan(Call call, const Windows& windows)
      : x(*call.input(0)),
        out(*call.output()),
        stride(triple(windows.stride, 1)),
        before(triple(windows.before, 0)),
        channels(call.input(1)->shape[1]),
        outputs(call.input(1)->shape[0] / call.attr("groups").integer) {
    const Triple kernel = triple(windows.kernel, 1);
    const Triple dilation = triple(windows.dilation, 1);
    double waste = 1;
    for (int axis = 0; axis < 3; ++axis) {
      grid[axis] = out.extents[axis] + (kernel[axis] - 1) * dilation[axis] / stride[axis];
      waste *= static_cast<double>(grid[axis]) / static_cast<double>(out.extents[axis]);
    }
    if (waste > 2.5 || channels == 0 || outputs == 0)
      fail(TOPS_ERROR_UNSUPPORTED, "the kernel is empty, or large beside the image");
    places = index_of({out.extents[0] - 1, out.extents[1] - 1, out.extents[2] - 1}) + 1;
    for (int64_t n = 0; n < element_count(windows.kernel); ++n) {
      Triple shift = {n / kernel[2] / kernel[1], n / kernel[2] % kernel[1], n % kernel[2]};
      Triple phase = {};
      for (int axis = 0; axis < 3; ++axis) {
        phase[axis] = shift[axis] * dilation[axis] % stride[axis];
        shift[axis] = shift[axis] * dilation[axis] / stride[axis];
      }
      taps.push_back({std::ranges::find(phases, phase) - phases.begin(), index_of(shift)});
      if (taps.back().phase == std::ssize(phases)) phases.push_back(phase);
    }
  }

  int64_t index_of(const Triple& place) const { return (place[0] * grid[1] + place[1]) * grid[2] + place[2]; }
};

template <class T> class Worker {
 public:
  static constexpr int64_t kColumns = 192;

  // Room for a band of so many places.
  Worker(const Plan& plan, int64_t band, Scratch& scratch)
      : plan_(&plan),
        halo_(plan.taps.back().shift),
        runs_(padded<T>(scratch, plan.channels * std::ssize(plan.phases), band + halo_ + Vec<T>::kLanes,
                        false)),
        sums_(padded<T>(scratch, plan.outputs, kColumns, false)) {
    for (int64_t channel = 0; channel < plan.channels; ++channel) {
      for (const Plan::Tap& tap : plan.taps)
        offsets_.push_back((tap.phase * plan.channels + channel) * runs_.row_stride + tap.shift);
    }
  }

  void run(int64_t sample, int64_t group, Range band, Strided<T> weights, const T* biases) {
    const Plan& plan = *plan_;
    std::fill(runs_.data, runs_.row(plan.channels * std::ssize(plan.phases)), T{0});
    plan.for_each_row({band.first, band.count + halo_},
                      [&](int64_t index, const Triple& place, int64_t count) {
                        for (int64_t phase = 0; phase < std::ssize(plan.phases); ++phase)
                          read(runs_.at(phase * plan.channels, index - band.first), sample, group,
                               plan.phases[phase], place, count);
                      });
    for (int64_t first = band.first; first < band.end(); first += kColumns) {
      const Range block = band.part(first, kColumns);
      for (int64_t row = 0; biases != nullptr && row < round_up(plan.outputs, kTileRows); ++row)
        std::fill_n(sums_.row(row), kColumns, row < plan.outputs ? biases[row] : T{0});
      multiply(sums_, weights, Runs<T>{runs_.data + (first - band.first), offsets_.data()},
               {plan.outputs, block.count, std::ssize(offsets_)}, biases != nullptr);
      plan.for_each_row(block, [&](int64_t index, const Triple& place, int64_t count) {
        const int64_t kept = std::min(count, plan.out.extents[2] - place[2]);
        if (kept <= 0 || place[1] >= plan.out.extents[1]) return;
        transfer(plan.out.at(sample, group * plan.outputs, place, 1), matrix_of(sums_.at(0, index - first)),
                 plan.outputs, kept);
      });
    }
  }

 private:
  // Copies what is not padding, of a run along the last axis.
  void read(Strided<T> to, int64_t sample, int64_t group, const Triple& phase, Triple place,
            int64_t count) const {
    const Plan& plan = *plan_;
    for (int axis = 0; axis < 3; ++axis) {
      place[axis] = place[axis] * plan.stride[axis] + phase[axis] - plan.before[axis];
      if (place[axis] >= plan.x.extents[axis] || (axis < 2 && place[axis] < 0)) return;
    }
    const int64_t step = plan.stride[2];
    const int64_t skipped = ceil_div(std::max<int64_t>(-place[2], 0), step);
    const int64_t end = std::min(count, ceil_div(plan.x.extents[2] - place[2], step));
    if (skipped >= end) return;
    place[2] += skipped * step;
    transfer(matrix_of(to.at(0, skipped)), plan.x.at(sample, group * plan.channels, place, step),
             plan.channels, end - skipped);
  }

  const Plan* plan_;
  int64_t halo_;
  Strided<T> runs_;  // a row for each channel of each phase
  Strided<T> sums_;
  std::vector<int64_t> offsets_;
};

template <class T> void convolve(Call call, const Plan& plan) {
  const tops_operand& weight = *call.input(1);
  const int64_t terms = plan.channels * std::ssize(plan.taps);
  // A group's last tile of rows runs on into the next group, or into zeros.
  Scratch shared(call);
  const Strided<T> weights = padded<T>(shared, weight.shape[0] + kTileRows, terms, false);
  std::fill(weights.row(weight.shape[0]), weights.row(weight.shape[0] + kTileRows), T{0});
  pairs::Rows(weight, all_axes(weight.rank) - 1)
      .read({0, weight.shape[0]}, {0, terms}, kDtypeOf<T>, weights.data, weights.row_stride);
  const T* biases =
      call.input(2) == nullptr
          ? nullptr
          : reinterpret_cast<const T*>(address_of(row_major_as(call, *call.input(2), kDtypeOf<T>)));

  // Each band copies the halo anew.
  const int64_t groups = call.attr("groups").integer;
  const int64_t images = call.input(0)->shape[0] * groups;
  const int64_t threads = pairs::useful_threads(
      call, static_cast<double>(element_count(shape_of(*call.output()))) * static_cast<double>(terms));
  const int64_t longest = std::max(3 * Worker<T>::kColumns, 2 * plan.taps.back().shift);
  const int64_t count =
      std::max(ceil_div(plan.places, longest), ceil_div(threads, std::max<int64_t>(images, 1)));
  const pairs::Split bands = {plan.places, round_up(ceil_div(plan.places, count), kPanelColumns<T>)};
  pairs::Workers<Worker<T>> workers(call, threads,
                                    [&](Scratch& scratch) { return Worker<T>(plan, bands.size, scratch); });
  workers.run(images * bands.count(), [&](Worker<T>& worker, int64_t task) {
    const int64_t image = task / bands.count();
    const int64_t first = image % groups * plan.outputs;
    worker.run(image / groups, image % groups, bands[task % bands.count()], weights.at(first, 0),
               biases != nullptr ? biases + first : nullptr);
  });
}

void forward(Call call) {
  const Plan plan(call);
  working_float(call) == TOPS_FLOAT64 ? convolve<double>(call, plan) : convolve<float>(call, plan);
}

}  // namespace

std::span<const tops_kernel> conv_kernels() {
  static constexpr std::array kKernels = {kernel<forward>("conv")};
  return kKernels;
}

}  // namespace tops::cpu
