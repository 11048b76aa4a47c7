#include "learn/network/cuda/on_chip_plan.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

namespace indwell::network::resident {
namespace {

using Plan = OnChipPlan;

/// Cycles on an H100, fitted to a sweep of plans over a dozen shapes.
namespace cycles {
constexpr double tile_step = 56;  // 16 x 16 x 8, on one of the four schedulers
constexpr double tile_fixed = 110;
constexpr double phase = 250;
constexpr double update_per_float = 0.15;
constexpr double slice_exchange = 900, slice_exchange_per_float = 0.5;
constexpr double replica_exchange = 6000, replica_exchange_per_float = 0.3, per_replica = 10;
}  // namespace cycles

int floor_power_of_two(int value) { return static_cast<int>(std::bit_floor(static_cast<unsigned>(value))); }
int tiles(int extent) { return ceil_div(extent, Plan::tile); }

double phase_cycles(int tile_count, int depth) {
  return ceil_div(tile_count, 4) * (cycles::tile_fixed + cycles::tile_step * ceil_div(depth, 8));
}

int gradient_tiles(const Image& image) {
  int count = 0;
  for (const LayerImage& layer : image.layers) count += tiles(layer.inputs) * tiles(layer.outputs);
  return count;
}

double step_cycles(const Plan& plan, const Image& image, int chunks) {
  double chunk =
      2 * cycles::phase + phase_cycles(gradient_tiles(image) * std::max(plan.planes, 1), plan.plane_rows);
  for (const LayerImage& layer : image.layers) {
    chunk += cycles::phase + phase_cycles(tiles(plan.rows) * tiles(layer.outputs), layer.inputs);
    if (layer.weights == 0) continue;
    chunk += cycles::phase + phase_cycles(tiles(plan.rows) * tiles(layer.inputs), layer.outputs);
  }
  if (plan.slices > 1) {
    chunk += cycles::slice_exchange + cycles::slice_exchange_per_float * plan.rows * image.widths.back();
  }
  double step = chunks * chunk + cycles::phase + cycles::update_per_float * plan.share;
  if (plan.replicas > 1) {
    step += cycles::replica_exchange + cycles::replica_exchange_per_float * image.size +
            cycles::per_replica * plan.replicas * plan.slices;
  }
  return step;
}

Plan lay_out(const Image& image, const Run& run, int replicas, int rows, int planes) {
  Plan plan;
  plan.slices = image.slices;
  plan.replicas = replicas;
  plan.rows = rows;
  const auto reserve = [&](int floats) {
    return std::exchange(plan.shared_floats, plan.shared_floats + round_up(floats, 4));
  };
  reserve(image.size);

  const Data& data = run.data;
  plan.features = reserve(rows * Plan::row_pitch(image.layers.front().inputs));
  plan.targets = reserve(rows * data.target_cols);
  plan.row_weights = reserve(rows);
  plan.stage_size = plan.shared_floats - plan.features;
  reserve(plan.stage_size);
  plan.vector_copies = data.inputs % 4 == 0 && reinterpret_cast<std::uintptr_t>(data.features) % 16 == 0;
  plan.copies_per_row = gpu::Divisor(plan.vector_copies ? data.inputs / 4 : data.inputs);
  plan.target_cols = gpu::Divisor(data.target_cols);

  for (const LayerImage& source : image.layers) {
    OnChipLayer& layer = plan.layers[static_cast<std::size_t>(plan.layer_count++)];
    static_cast<LayerImage&>(layer) = source;
    layer.deltas = reserve(rows * Plan::row_pitch(layer.outputs));
    const bool last = &source == &image.layers.back();
    layer.values = last ? layer.deltas : reserve(rows * Plan::row_pitch(layer.outputs));
    layer.input_tiles = gpu::Divisor(tiles(layer.inputs));
    layer.output_tiles = gpu::Divisor(tiles(layer.outputs));
  }

  const int owned_rows = ceil_div(rows, plan.slices);
  plan.owned_rows = gpu::Divisor(owned_rows);
  if (plan.slices > 1) plan.inbox = reserve(plan.slices * owned_rows * run.outputs);
  plan.row_lanes = floor_power_of_two(std::min({32, 2 * run.outputs - 1, Plan::workers / owned_rows}));

  plan.plane_rows = round_up(ceil_div(rows, std::max(planes, 1)), 8);
  plan.planes = std::min(planes, ceil_div(rows, plan.plane_rows));
  plan.gradients = reserve(plan.planes * image.size);

  plan.share = round_up(ceil_div(run.trained_count, replicas), 4);
  plan.sum_lanes = floor_power_of_two(std::clamp(4 * Plan::workers / plan.share, 1, std::min(replicas, 32)));
  const int moments = moment_count(run.course.stepper.rule());
  plan.first_moments = reserve(moments > 0 ? plan.share : 0);
  plan.second_moments = reserve(moments > 1 ? plan.share : 0);
  // A tile that overhangs the last buffer reads a little past it.
  reserve(Plan::tile);
  return plan;
}

/// The plan with the fewest chunks a step that fits in shared memory.
std::optional<Plan> fit_plan(const Image& image, const Run& run, int replicas, int shared_floats) {
  const int replica_rows = ceil_div(run.course.batch, replicas);
  for (int most = std::min(round_up(replica_rows, Plan::tile), Plan::most_rows); most > 0;
       most -= Plan::tile) {
    const int chunks = ceil_div(replica_rows, most);
    const int rows = round_up(ceil_div(replica_rows, chunks), Plan::tile);
    if (ceil_div(run.course.batch, rows) < replicas) return std::nullopt;
    int planes = std::clamp(Plan::workers / 32 / gradient_tiles(image), 1, std::max(rows / 32, 1));
    if (replicas > 1 && planes == 1 && chunks == 1) planes = 0;
    for (; planes >= (replicas > 1 ? 0 : 1); --planes) {
      Plan plan = lay_out(image, run, replicas, rows, planes);
      if (plan.shared_floats > shared_floats) continue;
      plan.step_cycles = step_cycles(plan, image, chunks);
      return plan;
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<OnChipPlan> on_chip_plans(const Architecture& architecture, const Run& run, gpu::Limits limits) {
  std::vector<Plan> plans;
  if (architecture.layers() > Plan::most_layers || run.course.batch > 1 << 28) return plans;
  const int shared_floats = (limits.shared_bytes - Plan::reserved_bytes) / 4;
  const int most_slices = limits.hopper && architecture.layers() == 2 ? Plan::most_slices : 1;
  const int batch = run.course.batch;

  for (int slices = 1; slices <= most_slices; ++slices) {
    const Image image(architecture, slices);
    if (image.slices != slices || image.size > shared_floats) continue;
    Run sliced = run;
    sliced.trained_count = architecture.bias ? image.size : image.weight_count;
    // Halve the replicas, keeping only as many as have rows to work on.
    const int most_replicas = std::min(limits.multiprocessors / slices, ceil_div(batch, Plan::tile));
    for (int wanted = most_replicas, previous = 0; previous != 1; wanted = wanted * 3 / 4) {
      const int rows = round_up(ceil_div(batch, std::max(wanted, 1)), Plan::tile);
      const int replicas = ceil_div(batch, rows);
      if (std::exchange(previous, replicas) == replicas) continue;
      if (const auto plan = fit_plan(image, sliced, replicas, shared_floats)) plans.push_back(*plan);
    }
  }
  return plans;
}

}  // namespace indwell::network::resident
