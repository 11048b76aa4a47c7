#include "matmul/cuda/estimator.hpp"

#include <algorithm>
#include <cmath>

#include "matmul/cuda/packed.hpp"
#include "matmul/cuda/tiles.hpp"

namespace indwell::product {
namespace {

constexpr int sector = 8;

double count_of(double extent, double piece) { return std::ceil(extent / piece); }
double megabytes(double values) { return 4e-6 * values; }

/// What copying one depth of `count` lines takes, in nanoseconds, beyond copying them in fours.
double copying(const Lines& lines, int count, Worker worker) {
  constexpr double turning = 0.032;
  if (count == 1) return lines.along_depth ? 0 : sector * turning;
  return count * (lines.along_depth && worker == Worker::thread ? turning : lines.in_fours ? 0 : 0.016);
}

/// How many values come with each one that a tile of `count` lines wants.
double waste(const Lines& lines, int count) { return lines.along_depth ? 1 : std::max(sector / count, 1); }

/// Mostly the largest.
double blend(double x, double y, double z) { return std::sqrt(std::hypot(x * x, y * y, z * z)); }

}  // namespace

double Estimator::tiles(int rows, int cols) const {
  return batch_ * count_of(rows_, rows) * count_of(cols_, cols);
}

double Estimator::least_splits(Precision precision) const {
  // Its sums never leave the tensor cores, which truncate.
  if (precision == Precision::bfloat16) return count_of(depth_, 1 << 16);
  return sgemm_splits() ? std::ceil(std::sqrt(depth_ / 5120)) : 1;
}

Plan Estimator::untiled() const {
  Plan plan = start(Plan::Kernel::untiled, 0, 1);
  const double strips = batch_ * (row_major_ ? count_of(rows_, 4) * cols_ : count_of(cols_, 4) * rows_);
  const double blocks = count_of(strips, 256 * multiprocessors_);
  const double scattered = (row_major_ ? b_ : a_).along_depth ? std::min(depth_, 32.0) : 0;
  const double working = blocks * (0.25 + depth_ * (0.04 + 0.00125 * scattered)) +
                         count_of(blocks, 4) * count_of(depth_, 8) * 0.16;
  plan.microseconds =
      1.1 + blend(working, reading(1) + 0.39 * megabytes(results_) * (1 + ragged_ * coldness(1)), 0);
  return plan;
}

Plan Estimator::direct(int tile, double splits) const {
  Plan plan = start(Plan::Kernel::direct, tile, splits);
  splits = plan.splits(product_.depth());
  const TileShape& shape = tile_shapes[tile];
  const double depth = std::min<double>(depth_, plan.split_depth), cold = coldness(splits);
  const double blocks = count_of(tiles(shape.rows, shape.cols) * splits, multiprocessors_);

  const double each_depth =
      shape.cost.depth + copying(a_, shape.rows, shape.worker) + copying(b_, shape.cols, shape.worker);
  const double busy = blocks * (8 * count_of(depth, 8) * each_depth + shape.cost.block);
  const double waiting = count_of(blocks, shape.resident) * count_of(depth, shape.slab) * shape.cost.slab;
  const double written = megabytes(results_ * splits);
  const double stretch =
      row_major_ ? std::min<double>(shape.cols, cols_) : std::min<double>(shape.rows, rows_);
  const double working = (busy + waiting) / 1000 + 3 * written * ragged_ / std::max<double>(stretch, sector);

  const double in_memory = reading(splits) + 0.39 * written * (1 + 14 * ragged_ * cold / stretch);
  const double in_cache = 0.146 * megabytes(batch_ * depth_) *
                          (count_of(cols_, shape.cols) * rows_ * waste(a_, shape.rows) +
                           count_of(rows_, shape.rows) * cols_ * waste(b_, shape.cols));
  plan.microseconds = 1.1 + blend(working, in_memory, in_cache) + adding(splits);
  return plan;
}

Plan Estimator::packed(const TensorKernel& kernel, double splits) const {
  Plan plan = start(kernel.kernel, kernel.cols, splits);
  splits = plan.splits(product_.depth());
  plan.precision = kernel.precision;
  const int least_terms = sgemm_splits() ? std::clamp(plan.split_depth / 16, 48, 256) : 48;
  plan.care = {true, true, kernel.precision == Precision::float32 ? least_terms : 0};

  const double cold = coldness(splits);
  const double lines = matrices(a_) * count_of(rows_, PackedWork::tile_rows) * PackedWork::tile_rows +
                       matrices(b_) * count_of(cols_, kernel.cols) * kernel.cols;
  const double packing = (2 + planes_of(kernel.precision)) * (0.127 + 0.063 * cold) *
                         megabytes(lines * count_of(depth_, Packed::run) * Packed::run);
  const double runs = count_of(std::min<double>(depth_, plan.split_depth), Packed::run);
  const double each_tile =
      runs * kernel.run_microseconds + 0.02 * kernel.cols * ((row_major_ ? 1 : 1.2) + 0.24 * ragged_);
  const double rounds = count_of(tiles(PackedWork::tile_rows, kernel.cols) * splits, multiprocessors_);
  const double writing = 0.037 * cold * (1 + 2 * ragged_) * megabytes(results_ * splits);
  plan.microseconds = 3.46 + packing + rounds * each_tile + writing + adding(splits);
  return plan;
}

Plan Estimator::start(Plan::Kernel kernel, int tile, double splits) const {
  const double runs = count_of(std::max(depth_, 1.0), Packed::run * std::max(std::floor(splits), 1.0));
  return {.kernel = kernel,
          .tile = tile,
          .split_depth = static_cast<int>(runs) * Packed::run,
          .transposed = transposed_};
}

double Estimator::coldness(double splits) const {
  return std::clamp((megabytes(inputs() + results_ * splits) - 20) / 25, 0.0, 1.0);
}

double Estimator::reading(double splits) const {
  return (0.22 + 0.16 * coldness(splits)) * megabytes(inputs());
}

double Estimator::adding(double splits) const {
  return splits == 1 ? 0 : 2.1 + 0.38 * megabytes(results_ * splits);
}

}  // namespace indwell::product
