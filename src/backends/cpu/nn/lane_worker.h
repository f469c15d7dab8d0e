// A thread's share of a softmax or a norm of short rows. It transposes a part's rows into tiles, for
// LaneRows.
#pragma once

#include "backends/cpu/nn/norm_job.h"
#include "backends/cpu/parallel/workers.h"

namespace tops::cpu {

template <class T> class LaneWorker {
  using V = Vec<T>;
  enum Tile { kX, kG, kWeight, kBias, kOut, kTiles };

 public:
  // The rows in a tile, which are a part's too.
  static int64_t height_for(int64_t width, int64_t count) {
    constexpr int64_t kTileBytes = 6 << 10;
    const int64_t vectors = std::clamp<int64_t>(kTileBytes / (width * int64_t{sizeof(V)}), 2, 32);
    return std::min(vectors * V::kLanes, round_up(count, V::kLanes));
  }

  LaneWorker(const NormJob<T>& job, Scratch& scratch)
      : job_(&job),
        width_(job.x.rows.width()),
        memory_(scratch.take<T>(width_ * (kTiles * job.height + 3 * V::kLanes))) {}

  void run(Range rows) const {
    const NormCall& norm = job_->norm;
    for (int64_t first = rows.first; first < rows.end(); first += job_->height) {
      const Range range = rows.part(first, job_->height);
      read(kX, job_->x, range);
      if (!norm.is_forward) read(kG, job_->g, range);
      if (norm.has_parameters && (first == rows.first || !job_->weight.shared))
        read(kWeight, job_->weight, range);
      if (norm.has_parameters && norm.is_forward && (first == rows.first || !job_->bias.shared))
        read(kBias, job_->bias, range);
      run_tile(range);
      if (norm.out != nullptr) job_->out.rows.write(range, {0, width_}, matrix(kOut));
    }
  }

 private:
  T* tile(int which) const { return memory_ + which * width_ * job_->height; }
  Matrix matrix(Tile which) const { return row_major(tile(which), kDtypeOf<T>, job_->height).transposed(); }
  V* vectors(int which) const { return reinterpret_cast<V*>(tile(kTiles)) + which * width_; }

  // Lanes past the last row hold zeros, which add nothing to a parameter's gradient.
  void read(Tile which, const NormOperand& operand, Range range) const {
    if (range.count % V::kLanes != 0) std::fill_n(tile(which), width_ * job_->height, T{0});
    operand.rows.read(range, {0, width_}, matrix(which));
  }

  void run_tile(Range range) const {
    const NormCall& norm = job_->norm;
    const std::array parts = {job_->weight_parts, job_->bias_parts};
    const auto sums = [&](int n) { return parts[n] != nullptr ? vectors(1 + n) : nullptr; };
    if (norm.has_parameters && !norm.is_forward) std::fill_n(vectors(1), 2 * width_, V(0));
    for (int64_t lane = 0; lane < range.count; lane += V::kLanes) {
      uint64_t unusual = 0;
      job_->passes.on_lanes(
          {width_, job_->height, tile(kX) + lane, tile(kG) + lane, tile(kWeight) + lane, tile(kBias) + lane,
           norm.out != nullptr ? tile(kOut) + lane : nullptr, vectors(0), sums(0), sums(1), &unusual},
          norm.eps);
      for (; unusual != 0 && lane + std::countr_zero(unusual) < range.count; unusual &= unusual - 1)
        run_alone(lane + std::countr_zero(unusual));
    }
    for (int n = 0; n < 2; ++n) {
      for (int64_t i = 0; i < width_ && parts[n] != nullptr; ++i)
        store_first(parts[n] + range.first / job_->height * width_ + i, across_lanes(sums(n)[i], std::plus()),
                    1);
    }
  }

  // Only a gradient has unusual rows.
  void run_alone(int64_t lane) const {
    std::array<std::array<T, LaneRows<T>::kMaxWidth>, kTiles> rows;
    for (int which = kX; which <= (job_->norm.has_parameters ? kWeight : kG); ++which) {
      for (int64_t i = 0; i < width_; ++i) rows[which][i] = tile(which)[i * job_->height + lane];
    }
    ContiguousRow<T> row = {width_, rows[kX].data(), rows[kOut].data(), rows[kBias].data(), rows[kG].data()};
    if (job_->norm.has_parameters) row.weight = rows[kWeight].data();
    job_->passes.on_row(row, job_->norm.eps);
    for (int64_t i = 0; i < width_; ++i) tile(kOut)[i * job_->height + lane] = rows[kOut][i];
  }

  const NormJob<T>* job_;
  int64_t width_;
  T* memory_;
};

}  // namespace tops::cpu
