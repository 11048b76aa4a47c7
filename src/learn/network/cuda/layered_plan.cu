#include <algorithm>

#include "core/cuda/block_product.cuh"
#include "learn/network/cuda/layered_plan.hpp"

namespace indwell::network::resident {
namespace {

using gpu::BlockProduct;

/// A chunk's activations should stay in the L2 cache, and its work should take well under a launch's time.
constexpr double chunk_floats = 8e6, chunk_multiply_adds = 4e9;

/// Cycles on an H100.
constexpr double phase_cycles = 5400, multiply_adds_per_cycle = 85;

int chunk_rows(const Image& image, std::int64_t rows, bool training) {
  double row_floats = image.layers.front().inputs;
  for (const LayerImage& layer : image.layers) row_floats += layer.outputs;
  if (training) row_floats *= 2;
  const double most = std::max(std::min(chunk_floats / row_floats, chunk_multiply_adds / image.size), 32.0);
  const std::int64_t chunks = ceil_div(rows, static_cast<std::int64_t>(most));
  return static_cast<int>(std::min(rows, round_up<std::int64_t>(ceil_div(rows, chunks), 32)));
}

}  // namespace

double layered_step_cycles(const Image& image, int batch, gpu::Limits limits) {
  const int chunks = ceil_div(batch, chunk_rows(image, batch, true));
  // A weight gradient's tile takes all the rows, so a small network cannot use the whole card for those.
  const double gradient_blocks = std::min<double>(limits.multiprocessors, image.size / 1024.0 + 1);
  const double work = static_cast<double>(batch) * image.size / multiply_adds_per_cycle;
  return static_cast<double>(chunks) * static_cast<double>(2 * image.layers.size() + 1) * phase_cycles +
         2 * work / limits.multiprocessors + work / gradient_blocks;
}

LayeredPlan layered_plan(gpu::Scope& scope, const Image& image, std::int64_t rows, const Run* run) {
  const bool training = run != nullptr;
  const gpu::Limits limits = scope.limits();
  LayeredPlan plan;
  constexpr int static_bytes = 2048;
  plan.ring_stages = std::min((limits.shared_bytes - static_bytes) / (4 * BlockProduct::stage_floats),
                              BlockProduct::most_stages);
  plan.launch = {.blocks = limits.multiprocessors,
                 .threads = BlockProduct::threads,
                 .shared_bytes = BlockProduct::shared_bytes(plan.ring_stages),
                 .cooperative = training};

  plan.rows = chunk_rows(image, rows, training);
  const auto buffer = [&](int cols) {
    return scope.allocate<float>(static_cast<std::size_t>(plan.rows) * static_cast<std::size_t>(cols));
  };
  std::vector<GlobalLayer> layers;
  for (const LayerImage& layer : image.layers) {
    float* values = buffer(layer.outputs);
    const bool last = &layer == &image.layers.back();
    layers.push_back({layer, values, last ? values : training ? buffer(layer.outputs) : nullptr});
  }
  plan.layer_count = static_cast<int>(layers.size());
  plan.layers = scope.upload<GlobalLayer>(layers);

  for (Stage& stage : plan.stages) {
    stage.features = buffer(image.layers.front().inputs);
    if (!training) break;
    stage.targets = buffer(run->data.target_cols);
    stage.weights = buffer(1);
  }
  if (training && run->course.batch > plan.rows) plan.gradients = scope.allocate<float>(image.total());
  return plan;
}

}  // namespace indwell::network::resident
