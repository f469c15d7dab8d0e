// cdist: the scorer's blocks, written to the output.
#include "backends/cpu/all_pairs/grid.h"
#include "backends/cpu/all_pairs/ops.h"
#include "backends/cpu/all_pairs/scorer.h"

namespace tops::cpu::pairs {
namespace {

template <class T> class BlockWriter {
 public:
  BlockWriter(const Problem& problem, const Rows& out, Scratch& scratch)
      : out_(&out), scorer_(make_scorer<T>(problem, scratch)), shape_(scorer_->block_shape()) {
    if (!out.is_plain(kNumberType<T>)) values_ = scratch.take<T>(shape_.rows * shape_.columns);
  }

  int64_t columns() const { return shape_.columns; }

  void write(Range band, Range y) {
    scorer_->set_band(band);
    for (int64_t i = band.first; i < band.end(); i += shape_.rows) {
      const Range x = band.part(i, shape_.rows);
      if (values_ == nullptr) {
        scorer_->score_block(x, y, reinterpret_cast<T*>(out_->row(i)) + y.first, out_->row_stride());
      } else {
        scorer_->score_block(x, y, values_, y.count);
        out_->write(x, y, kNumberType<T>, values_, y.count);
      }
    }
  }

 private:
  const Rows* out_;
  std::unique_ptr<Scorer<T>> scorer_;
  BlockShape shape_;
  T* values_ = nullptr;  // null if the scorer can write to the output itself
};

template <class T> void fill_matrix(Call call, const Problem& problem) {
  const Rows out = Rows::along_last_axis(*call.output());
  Workers<BlockWriter<T>> writers(call, useful_threads(call, problem.terms()),
                                  [&](Scratch& scratch) { return BlockWriter<T>(problem, out, scratch); });
  const Grid grid =
      Grid::cut(problem.x.count(), kMaxBandRows, {problem.y.count(), writers[0].columns()}, writers.size());
  writers.run(grid.count(),
              [&](BlockWriter<T>& writer, int64_t task) { writer.write(grid.x(task), grid.y(task)); });
}

}  // namespace

void cdist_forward(Call call) {
  const Problem problem = Problem::of_cdist(call);
  problem.compute == TOPS_FLOAT64 ? fill_matrix<double>(call, problem) : fill_matrix<float>(call, problem);
}

}  // namespace tops::cpu::pairs
