#include "learn/network/cuda/on_chip_plan.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

namespace indwell::network::resident {
namespace {

using Plan = OnChipPlan;
constexpr int warps = Plan::workers / 32;
constexpr int tile = DeepShape::tile;
constexpr int task_floats = sizeof(Task) / 4;

/// Cycles on an H100, fitted to a sweep of plans over twenty shapes.
namespace cycles {
constexpr double tile_step = 60;  // 16 x 16 x 8, on one of the four schedulers
constexpr double tile_fixed = 110, phase = 300, score = 1000;
constexpr double shallow_step = 200, shallow_fixed = 300, shallow_chunk = 1500, slice_exchange = 600;
constexpr double update = 500, update_per_float = 0.25;
constexpr double replica_exchange = 6000, replica_exchange_per_float = 0.3, per_block = 10;
}  // namespace cycles

int tiles(int extent) { return ceil_div(extent, tile); }

/// 4 modulo 8, against bank conflicts.
int row_pitch(int width) { return width + 4; }

int reserve(Plan& plan, int floats) {
  return std::exchange(plan.shared_floats, plan.shared_floats + round_up(floats, 4));
}

/// Lays out what both passes need.
Plan base_plan(const Image& image, const Run& run, int replicas, int rows, int planes, gpu::Limits limits) {
  Plan plan;
  plan.slices = image.slices;
  plan.replicas = replicas;
  plan.rows = rows;
  plan.planes = planes;
  reserve(plan, image.size);

  const Data& data = run.data;
  plan.feature_pitch = row_pitch(image.layers.front().inputs);
  plan.features = reserve(plan, rows * plan.feature_pitch);
  plan.targets = reserve(plan, rows * data.target_cols);
  plan.row_weights = reserve(plan, rows);
  plan.stage_size = plan.shared_floats - plan.features;
  reserve(plan, plan.stage_size);
  plan.sources = reserve(plan, rows);
  plan.vector_copies = data.inputs % 4 == 0 && reinterpret_cast<std::uintptr_t>(data.features) % 16 == 0;
  plan.gradients = reserve(plan, planes * image.size);

  plan.share = image.trained;
  if (replicas > 1) {
    // Enough teams that a thread has about four gradients to load. More clusters might not fit.
    const int wanted = plan.slices > 1 ? 0 : image.trained * replicas / (16 * Plan::workers);
    plan.teams = std::clamp(wanted, replicas, limits.multiprocessors / plan.slices);
    plan.share = round_up(ceil_div(image.trained, plan.teams), 8);
    plan.parts = std::clamp(4 * Plan::workers / plan.share, 1, std::min(ceil_div(replicas, 2), 16));
    plan.part_sums = reserve(plan, plan.parts * plan.share);
    plan.step_cycles = cycles::replica_exchange + cycles::replica_exchange_per_float * image.size +
                       cycles::per_block * plan.teams * plan.slices;
  }
  const int moments = moment_count(run.course.stepper.rule());
  plan.first_moments = reserve(plan, moments > 0 ? plan.share : 0);
  plan.second_moments = reserve(plan, moments > 1 ? plan.share : 0);
  plan.step_cycles += cycles::update + cycles::update_per_float * plan.share;
  return plan;
}

/// Returns a chunk's cycles.
double add_shallow_pass(Plan& plan, const Image& image) {
  ShallowShape& shape = plan.shallow;
  shape.hidden = image.layers[0];
  shape.output = image.layers[1];
  shape.unit_groups = shape.hidden.outputs / ShallowShape::warp_units;
  shape.inbox = reserve(plan, 2 * plan.rows * plan.slices * shape.unit_groups);
  const int warps_a_scheduler = ceil_div(plan.planes * shape.unit_groups, 4);
  return cycles::shallow_chunk + (plan.slices > 1 ? cycles::slice_exchange : 0) +
         std::max(warps_a_scheduler, 1) *
             (cycles::shallow_fixed + cycles::shallow_step * shape.hidden.inputs / 8);
}

int gradient_tiles(const Image& image) {
  int count = 0;
  for (const LayerImage& layer : image.layers) count += tiles(layer.inputs) * tiles(layer.outputs);
  return count;
}

/// After the task list come each layer's values and then its deltas; the last layer has one buffer for both.
int activation_floats(const LayerImage& layer, const Plan& plan) {
  return plan.rows * row_pitch(layer.outputs);
}

/// Returns a chunk's cycles.
double add_deep_pass(Plan& plan, const Image& image) {
  DeepShape& shape = plan.deep;
  shape.layers = static_cast<int>(image.layers.size());
  int* phase_end = shape.phase_ends;
  int tasks = 0;
  double chunk_cycles = cycles::score;
  const auto add_phase = [&](int count, int depth) {
    *phase_end++ = tasks += count;
    chunk_cycles += cycles::phase + ceil_div(count, 4) * (cycles::tile_fixed + cycles::tile_step * depth / 8);
  };
  for (const LayerImage& layer : image.layers)
    add_phase(tiles(plan.rows) * tiles(layer.outputs), layer.inputs);
  for (std::size_t index = image.layers.size() - 1; index > 0; --index) {
    add_phase(tiles(plan.rows) * tiles(image.layers[index].inputs), image.layers[index].outputs);
  }
  const int planes = std::max(plan.planes, 1);
  add_phase(planes * gradient_tiles(image), plan.rows / planes);

  shape.tasks = reserve(plan, tasks * task_floats);
  for (const LayerImage& layer : image.layers) {
    shape.outputs = reserve(plan, activation_floats(layer, plan));
    if (&layer != &image.layers.back()) reserve(plan, activation_floats(layer, plan));
  }
  // A tile that overhangs the last buffer reads a little past it.
  reserve(plan, tile);
  shape.output_pitch = row_pitch(image.layers.back().outputs);
  const int lanes = std::min({32, 2 * image.widths.back() - 1, Plan::workers / plan.rows});
  shape.row_lane_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(lanes))) - 1;
  return chunk_cycles;
}

struct Planner {
  const Image& image;
  const Run& run;
  gpu::Limits limits;
  bool shallow;

  [[nodiscard]] int row_multiple() const { return shallow ? ShallowShape::warp_rows : tile; }

  [[nodiscard]] std::optional<Plan> attempt(int replicas, int rows, int chunks, int planes) const {
    Plan plan = base_plan(image, run, replicas, rows, planes, limits);
    plan.step_cycles += chunks * (shallow ? add_shallow_pass(plan, image) : add_deep_pass(plan, image));
    if (4 * plan.shared_floats + Plan::reserved_bytes > limits.shared_bytes) return std::nullopt;
    return plan;
  }

  /// The plan with the fewest chunks a step that fits in shared memory.
  [[nodiscard]] std::optional<Plan> fit(int replicas) const {
    const int replica_rows = ceil_div(run.course.batch, replicas);
    const int multiple = row_multiple();
    const int widest = shallow ? warps / tiles(image.layers[0].outputs) * multiple : 256;
    for (int most = std::min(round_up(replica_rows, multiple), widest); most > 0; most -= multiple) {
      const int chunks = ceil_div(replica_rows, most);
      const int rows = round_up(ceil_div(replica_rows, chunks), multiple);
      if (shallow) {
        if (auto plan = attempt(replicas, rows, chunks, rows / multiple)) return plan;
        continue;
      }
      // Planes give idle warps some rows of the weight gradients.
      int planes = std::clamp(warps / gradient_tiles(image), 1, std::max(rows / 32, 1));
      if (replicas > 1 && planes == 1 && chunks == 1) planes = 0;
      for (; planes >= (replicas > 1 ? 0 : 1); --planes) {
        if (auto plan = attempt(replicas, rows, chunks, planes)) return plan;
      }
    }
    return std::nullopt;
  }

  /// Tries ever fewer replicas, each time only as many as have rows to work on.
  void add_plans(std::vector<Plan>& plans) const {
    if (image.size > limits.shared_bytes / 4) return;
    const int batch = run.course.batch;
    for (int wanted = limits.multiprocessors / image.slices, previous = 0; previous != 1;
         wanted = wanted * 3 / 4) {
      const int replicas = ceil_div(batch, round_up(ceil_div(batch, std::max(wanted, 1)), row_multiple()));
      if (std::exchange(previous, replicas) == replicas) continue;
      if (const auto plan = fit(replicas)) plans.push_back(*plan);
    }
  }
};

}  // namespace

std::vector<OnChipPlan> on_chip_plans(const Architecture& architecture, const Run& run, gpu::Limits limits) {
  std::vector<Plan> plans;
  if (architecture.layers() > DeepShape::most_layers || run.course.batch > 1 << 28) return plans;
  if (architecture.layers() == 2 && architecture.outputs() == 1) {
    const int all_groups = ceil_div(architecture.widths[1], ShallowShape::warp_units);
    for (int groups = 1; groups <= std::min(all_groups, warps); ++groups) {
      const int slices = ceil_div(all_groups, groups);
      if (ceil_div(all_groups, slices) < groups || slices > (limits.hopper ? Plan::most_slices : 1)) continue;
      Planner{Image(architecture, groups * ShallowShape::warp_units), run, limits, true}.add_plans(plans);
    }
  }
  if (plans.empty()) Planner{Image(architecture), run, limits, false}.add_plans(plans);
  return plans;
}

std::vector<Task> deep_tasks(const Image& image, const OnChipPlan& plan) {
  struct Buffers {
    int values, deltas, pitch, staged;
  };
  std::vector<Buffers> buffers{{plan.features, 0, plan.feature_pitch, 1}};
  int place = plan.deep.tasks + plan.deep.phase_ends[2 * plan.deep.layers - 1] * task_floats;
  for (const LayerImage& layer : image.layers) {
    const int deltas = &layer == &image.layers.back() ? place : place + activation_floats(layer, plan);
    buffers.push_back({place, deltas, row_pitch(layer.outputs), 0});
    place = deltas + activation_floats(layer, plan);
  }

  std::vector<Task> tasks;
  const auto add_tiles = [&](int rows, int cols, auto make) {
    for (int row = 0; row < rows; row += tile) {
      for (int col = 0; col < cols; col += tile) {
        Task& task = tasks.emplace_back(make(row, col));
        task.rows = std::min(rows - row, tile);
        task.cols = static_cast<short>(std::min(cols - col, tile));
      }
    }
  };
  const std::size_t layers = image.layers.size();
  for (std::size_t index = 0; index < layers; ++index) {
    const LayerImage& layer = image.layers[index];
    const Buffers& in = buffers[index];
    const Buffers& out = buffers[index + 1];
    add_tiles(plan.rows, layer.outputs, [&](int row, int col) {
      return Task{.a = in.values + row * in.pitch,
                  .a_pitch = in.pitch,
                  .b = layer.weights + col,
                  .b_pitch = layer.pitch,
                  .result = out.values + row * out.pitch + col,
                  .result_pitch = out.pitch,
                  .depth = layer.inputs,
                  .staged = in.staged,
                  .biases = layer.biases + col,
                  .slopes = index + 1 < layers ? out.deltas + row * out.pitch + col : -1,
                  .real_cols = static_cast<short>(std::min(layer.units - col, tile))};
    });
  }
  for (std::size_t index = layers - 1; index > 0; --index) {
    const LayerImage& layer = image.layers[index];
    const Buffers& in = buffers[index];
    const Buffers& out = buffers[index + 1];
    add_tiles(plan.rows, layer.inputs, [&](int row, int col) {
      return Task{.a = out.deltas + row * out.pitch,
                  .a_pitch = out.pitch,
                  .b = layer.weights + col * layer.pitch,
                  .b_pitch = layer.pitch,
                  .result = in.deltas + row * in.pitch + col,
                  .result_pitch = in.pitch,
                  .depth = layer.outputs};
    });
  }
  const int planes = std::max(plan.planes, 1);
  for (int plane = 0; plane < planes; ++plane) {
    const auto first_row = [&](int part) { return plan.rows / 8 * part / planes * 8; };
    const int first = first_row(plane);
    const int base = plan.planes > 0 ? plan.gradients + plane * image.size : 0;
    for (std::size_t index = 0; index < layers; ++index) {
      const LayerImage& layer = image.layers[index];
      const Buffers& in = buffers[index];
      const Buffers& out = buffers[index + 1];
      add_tiles(layer.inputs, layer.outputs, [&](int row, int col) {
        return Task{.a = in.values + first * in.pitch + row,
                    .a_pitch = in.pitch,
                    .b = out.deltas + first * out.pitch + col,
                    .b_pitch = out.pitch,
                    .result = base + layer.weights + row * layer.pitch + col,
                    .result_pitch = layer.pitch,
                    .depth = first_row(plane + 1) - first,
                    .staged = in.staged,
                    .biases = row == 0 ? base + layer.biases + col : -1};
      });
    }
  }
  return tasks;
}

}  // namespace indwell::network::resident
