// Estimates the time of each way to run a product, and takes the least.
//
// The constants here and in tiles.hpp are a least-squares fit of these formulas to the logarithm of every
// candidate's time on 745 random shapes, on an H100. The chosen plan averages 2% slower than the best.
#include "matmul/cuda/plan.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>
#include <tuple>

#include "matmul/cuda/packed.hpp"
#include "matmul/cuda/tiles.hpp"

namespace indwell::product {
namespace {

using Kernel = Plan::Kernel;

/// In a shorter sum SGEMM rounds less than the split does.
constexpr int least_split_depth = 40;

struct TensorKernel {
  Kernel kernel;
  Precision precision;
  int cols;
  double run_microseconds;
};

constexpr TensorKernel tensor_kernels[] = {
    {Kernel::hopper, Precision::float32, 64, 0.70},   {Kernel::hopper, Precision::float32, 128, 1.07},
    {Kernel::hopper, Precision::tf32, 128, 0.58},     {Kernel::hopper, Precision::bfloat16, 256, 0.66},
    {Kernel::portable, Precision::float32, 64, 1.85}, {Kernel::portable, Precision::tf32, 64, 0.9},
};

double count_of(double extent, double piece) { return std::ceil(extent / piece); }

/// A product, one way round.
class Estimator {
 public:
  Estimator(const Product& product, gpu::Limits limits, bool transposed)
      : product_(transposed ? product.transposed() : product),
        multiprocessors_(limits.multiprocessors),
        transposed_(transposed) {}

  [[nodiscard]] double tiles(int rows, int cols) const {
    return batch_ * count_of(rows_, rows) * count_of(cols_, cols);
  }

  [[nodiscard]] Plan direct(int tile, double splits) const {
    Plan plan = start(Kernel::direct, tile, splits);
    splits = plan.splits(product_.depth());
    const TileShape& shape = tile_shapes[tile];
    const auto copying = [&](const Lines& lines) {
      if (lines.along_depth && shape.worker == Worker::thread) return 0.045;
      return lines.in_fours ? 0 : lines.along_depth ? 0.027 : 0.032;
    };
    const double copies = shape.rows * copying(a_) + (shape.cols > 1 ? shape.cols * copying(b_) : 0);
    const double depth = std::min<double>(depth_, plan.split_depth);
    const double blocks = count_of(tiles(shape.rows, shape.cols) * splits, multiprocessors_);
    const double busy = blocks * (16 * count_of(depth, 16) * (shape.cost.depth + copies) + shape.cost.block);
    const double waiting = count_of(blocks, shape.resident) * count_of(depth, shape.slab) * shape.cost.slab;
    const double read_again =
        depth_ * (count_of(rows_, shape.rows) * cols_ + count_of(cols_, shape.cols) * rows_);
    const double working = (busy + waiting) / 1000 + 0.06 * megabytes(batch_ * read_again);
    const double moving =
        0.37 * megabytes(depth_ * (matrices(a_) * rows_ + matrices(b_) * cols_) + results_ * splits);
    // Mostly the larger of the two.
    plan.microseconds = 1 + std::sqrt(std::hypot(working * working, moving * moving)) + adding(splits);
    return plan;
  }

  [[nodiscard]] Plan packed(const TensorKernel& kernel, double splits) const {
    Plan plan = start(kernel.kernel, kernel.cols, splits);
    splits = plan.splits(product_.depth());
    plan.precision = kernel.precision;
    plan.care.lost_bits = true;
    if (kernel.precision == Precision::float32)
      plan.care.most_small = depth_ < 512 ? 8 : sgemm_splits() ? 40 : Packed::run;
    const double lines = matrices(a_) * count_of(rows_, PackedWork::tile_rows) * PackedWork::tile_rows +
                         matrices(b_) * count_of(cols_, kernel.cols) * kernel.cols;
    const double packing = (0.35 + 0.175 * planes_of(kernel.precision)) *
                           megabytes(lines * count_of(depth_, Packed::run) * Packed::run);
    const double writing = kernel.cols * (is_row_major(product_.c) ? 0.0237 : 0.03);
    const double runs = count_of(std::min<double>(depth_, plan.split_depth), Packed::run);
    const double rounds = count_of(tiles(PackedWork::tile_rows, kernel.cols) * splits, multiprocessors_);
    plan.microseconds = 2.75 + packing + rounds * (runs * kernel.run_microseconds + writing) + adding(splits);
    return plan;
  }

  /// The fewest splits that keep a tensor-core kernel's sums short enough.
  [[nodiscard]] double least_splits(Precision precision) const {
    // Its sums never leave the tensor cores, which truncate.
    if (precision == Precision::bfloat16) return count_of(depth_, 1 << 16);
    return sgemm_splits() ? std::ceil(std::sqrt(depth_ / 5120)) : 1;
  }

 private:
  /// Where tiles are few, SGEMM splits the depth, and is the more accurate for it.
  [[nodiscard]] bool sgemm_splits() const { return tiles(128, 128) < 1.5 * multiprocessors_; }

  [[nodiscard]] Plan start(Kernel kernel, int tile, double splits) const {
    const double runs = count_of(std::max(depth_, 1.0), Packed::run * std::max(std::floor(splits), 1.0));
    return {.kernel = kernel,
            .tile = tile,
            .split_depth = static_cast<int>(runs) * Packed::run,
            .transposed = transposed_};
  }

  [[nodiscard]] double adding(double splits) const {
    return splits == 1 ? 0 : 1.35 + 0.38 * megabytes(results_ * (splits + 1));
  }
  [[nodiscard]] double matrices(const Lines& lines) const { return lines.batch_stride == 0 ? 1 : batch_; }
  static double megabytes(double values) { return 4e-6 * values; }

  Product product_;
  double multiprocessors_;
  bool transposed_;
  Lines a_ = rows_of(product_.a), b_ = rows_of(product_.b.transposed());
  double rows_ = a_.count, cols_ = b_.count, depth_ = static_cast<double>(product_.depth());
  double batch_ = static_cast<double>(product_.batch()), results_ = batch_ * rows_ * cols_;
};

int usable_tiles(gpu::Limits limits) {
  const auto usable = [&](const TileShape& shape) {
    return limits.float64_cores || shape.worker == Worker::thread;
  };
  return static_cast<int>(std::ranges::count_if(tile_shapes, usable));
}

bool is_usable(const TensorKernel& kernel, const Product& product, gpu::Limits limits) {
  return (kernel.kernel == Kernel::hopper) == limits.warpgroups &&
         kernel.precision <= product.options.precision;
}

Plan fastest_plan(const Product& product, gpu::Limits limits) {
  Plan best{.microseconds = INFINITY};
  const auto consider = [&](const Plan& plan) {
    if (plan.microseconds < best.microseconds) best = plan;
  };
  const Estimator tall(product, limits, product.cols() > product.rows());
  for (int tile = 0; tile < usable_tiles(limits); ++tile) {
    const double to_fill =
        limits.multiprocessors / tall.tiles(tile_shapes[tile].rows, tile_shapes[tile].cols);
    consider(tall.direct(tile, 1));
    for (const double blocks : {0.5, 1.0, 2.0, 3.0, 6.0}) {
      if (blocks * to_fill >= 2 && product.depth() > 128) consider(tall.direct(tile, blocks * to_fill));
    }
  }
  if (product.depth() < least_split_depth) return best;
  for (const bool transposed : {false, true}) {
    const Estimator estimator(product, limits, transposed);
    for (const TensorKernel& kernel : tensor_kernels) {
      if (!is_usable(kernel, product, limits)) continue;
      const double to_fill = limits.multiprocessors / estimator.tiles(PackedWork::tile_rows, kernel.cols);
      for (const double blocks : {0, 1, 2, 3})
        consider(
            estimator.packed(kernel, std::max(blocks * to_fill, estimator.least_splits(kernel.precision))));
    }
  }
  return best;
}

/// `setting` is "direct,TILE,SPLITS" or "split,COLS,SPLITS".
Plan forced_plan(const Product& product, gpu::Limits limits, const char* setting) {
  std::istringstream words(setting);
  std::string name;
  unsigned tile = 0, splits = 1;
  char comma = 0;
  std::getline(words, name, ',') >> tile >> comma >> splits;
  const Estimator estimator(product, limits, product.cols() > product.rows());
  if (name != "split" || product.depth() == 0)
    return estimator.direct(static_cast<int>(tile % usable_tiles(limits)), splits);
  const auto fitness = [&](const TensorKernel& kernel) {
    return std::tuple(is_usable(kernel, product, limits), kernel.precision,
                      kernel.cols == static_cast<int>(tile));
  };
  return estimator.packed(std::ranges::max(tensor_kernels, {}, fitness), splits);
}

/// All that an estimate knows of an operand's strides.
auto layout_of(Strided<const float> matrix) {
  const Lines lines = rows_of(matrix);
  return std::tuple(lines.along_depth, lines.in_fours, lines.batch_stride == 0);
}

}  // namespace

Plan plan_for(const Product& product, gpu::Limits limits) {
  if (const char* setting = std::getenv("INDWELL_MATMUL_PLAN"); setting != nullptr && *setting != '\0')
    return forced_plan(product, limits, setting);

  // Planning takes longer than a small product.
  const std::tuple key(product.rows(), product.depth(), product.cols(), product.batch(), layout_of(product.a),
                       layout_of(product.b.transposed()), is_row_major(product.c), product.options.precision,
                       limits);
  thread_local std::map<std::remove_const_t<decltype(key)>, Plan> known;
  if (const auto found = known.find(key); found != known.end()) return found->second;
  constexpr std::size_t most_known = 1024;
  if (known.size() == most_known) known.clear();
  return known[key] = fastest_plan(product, limits);
}

}  // namespace indwell::product
