// Takes the plan with the least estimate.
#include "matmul/cuda/plan.hpp"

#include <algorithm>
#include <map>
#include <sstream>
#include <tuple>

#include "matmul/cuda/estimator.hpp"
#include "matmul/cuda/packed.hpp"
#include "matmul/cuda/tiles.hpp"

namespace indwell::product {
namespace {

using Kernel = Plan::Kernel;

/// In a shorter sum SGEMM rounds less than the split does.
constexpr int least_split_depth = 40;
/// In a longer sum, one thread rounds more than SGEMM does.
constexpr int most_untiled_depth = 128;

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
  if (product.depth() <= most_untiled_depth) consider(Estimator(product, limits, false).untiled());
  for (const bool transposed : {false, true}) {
    const Estimator estimator(product, limits, transposed);
    // In a short product, which way a tile is written counts for as much as how it fits.
    const bool tall = transposed == (product.cols() > product.rows());
    for (int tile = 0; tile < usable_tiles(limits); ++tile) {
      const TileShape& shape = tile_shapes[tile];
      if (!tall && (product.depth() > 256 || shape.rows == shape.cols)) continue;
      const double to_fill = limits.multiprocessors / estimator.tiles(shape.rows, shape.cols);
      consider(estimator.direct(tile, 1));
      for (const double blocks : {0.5, 1.0, 2.0, 3.0, 6.0}) {
        if (blocks * to_fill >= 2 && product.depth() > 128)
          consider(estimator.direct(tile, blocks * to_fill));
      }
    }
    for (const TensorKernel& kernel : tensor_kernels) {
      if (!is_usable(kernel, product, limits) || product.depth() < least_split_depth) continue;
      const double to_fill = limits.multiprocessors / estimator.tiles(PackedWork::tile_rows, kernel.cols);
      for (const double blocks : {0, 1, 2, 3})
        consider(
            estimator.packed(kernel, std::max(blocks * to_fill, estimator.least_splits(kernel.precision))));
    }
  }
  return best;
}

/// `setting` is "untiled", "direct,TILE,SPLITS" or "split,COLS,SPLITS".
Plan forced_plan(const Product& product, gpu::Limits limits, const char* setting) {
  std::istringstream words(setting);
  std::string name;
  unsigned tile = 0, splits = 1;
  char comma = 0;
  std::getline(words, name, ',') >> tile >> comma >> splits;
  const Estimator estimator(product, limits, product.cols() > product.rows());
  if (name == "untiled") return estimator.untiled();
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
