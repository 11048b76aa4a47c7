#include "learn/network/cuda/on_chip_plan.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "learn/network/cuda/deep_tasks.hpp"

namespace indwell::network::resident {
namespace {

using Plan = OnChipPlan;
constexpr int warps = Plan::workers / 32;
constexpr int tile = Task::side;
constexpr int task_floats = sizeof(Task) / 4;

/// Cycles on an H100, fitted to a sweep of plans over twenty shapes.
namespace cycles {
constexpr double score = 1500;
constexpr double shallow_step = 200, shallow_fixed = 300, shallow_chunk = 2700, per_slice = 70;
constexpr double update = 500, update_per_float = 0.25;
constexpr double cluster_exchange = 1700, cluster_exchange_per_float = 0.35;
constexpr double replica_exchange = 4800, replica_exchange_per_float = 0.2, per_block = 6;
}  // namespace cycles

int tiles(int extent) { return ceil_div(extent, tile); }

int reserve(Plan& plan, int floats) {
  return std::exchange(plan.shared_floats, plan.shared_floats + round_up(floats, 4));
}

bool fits(const Plan& plan, gpu::Limits limits) {
  return 4 * plan.shared_floats + Plan::reserved_bytes <= limits.shared_bytes;
}

/// Lays out what both passes need.
Plan base_plan(const Image& image, const Run& run, int replicas, Exchange exchange, int rows, int planes,
               gpu::Limits limits) {
  Plan plan;
  plan.slices = image.slices;
  plan.replicas = replicas;
  plan.exchange = exchange;
  plan.rows = rows;
  plan.planes = planes;
  reserve(plan, image.size);

  const Data& data = run.data;
  plan.feature_pitch = Plan::row_pitch(image.layers.front().inputs);
  plan.features = reserve(plan, rows * plan.feature_pitch);
  plan.targets = reserve(plan, rows * data.target_cols);
  plan.row_weights = reserve(plan, rows);
  plan.stage_size = plan.shared_floats - plan.features;
  reserve(plan, plan.stage_size);
  plan.sources = reserve(plan, rows + 4 * Plan::loaders);
  plan.vector_copies = data.inputs % 4 == 0 && gpu::holds_float4s(data.features);
  plan.gradients = reserve(plan, planes * image.size);

  plan.share = image.trained;
  plan.mailbox_count = exchange == Exchange::cluster ? 2 : plan.slices > 1 ? 2 * planes : 0;
  plan.mailboxes = reserve(plan, 2 * plan.mailbox_count);
  if (exchange == Exchange::cluster) {
    plan.teams = plan.parts = replicas;
    plan.share = round_up(ceil_div(image.trained, replicas), 8);
    plan.step_cycles = cycles::cluster_exchange + cycles::cluster_exchange_per_float * image.size;
  } else if (exchange == Exchange::l2) {
    // Enough teams that a thread has about eight gradients to load. More clusters might not fit.
    const int wanted = plan.slices > 1 ? 0 : image.trained * replicas / (32 * Plan::workers);
    plan.teams = std::clamp(wanted, replicas, limits.multiprocessors / plan.slices);
    plan.share = round_up(ceil_div(image.trained, plan.teams), 8);
    plan.parts = std::clamp(4 * Plan::workers / plan.share, 1, std::min(ceil_div(replicas, 2), 16));
    plan.step_cycles = cycles::replica_exchange + cycles::replica_exchange_per_float * image.size +
                       cycles::per_block * plan.teams * plan.slices;
  }
  plan.part_sums = reserve(plan, plan.parts * plan.share);
  const int moments = moment_count(run.course.stepper.rule());
  plan.first_moments = reserve(plan, moments > 0 ? plan.share : 0);
  plan.second_moments = reserve(plan, moments > 1 ? plan.share : 0);
  plan.step_cycles += cycles::update + cycles::update_per_float * plan.share;
  return plan;
}

/// Returns a chunk's cycles.
double add_shallow_pass(Plan& plan, const Image& image, int warp_units) {
  ShallowShape& shape = plan.shallow;
  shape.hidden = image.layers[0];
  shape.output = image.layers[1];
  shape.warp_units = warp_units;
  shape.unit_groups = shape.hidden.outputs / warp_units;
  shape.inbox_groups = round_up(plan.slices * shape.unit_groups, ShallowShape::inbox_multiple);
  shape.inboxes = reserve(plan, 2 * plan.rows * shape.inbox_groups);
  const int warps_a_scheduler = ceil_div(plan.planes * shape.unit_groups, 4);
  return cycles::shallow_chunk + cycles::per_slice * plan.slices +
         (warps_a_scheduler + 1) * 0.6 * warp_units / 16 *
             (cycles::shallow_fixed + cycles::shallow_step * shape.hidden.inputs / 8);
}

int gradient_tiles(const Image& image) {
  int count = 0;
  for (const LayerImage& layer : image.layers) count += tiles(layer.inputs) * tiles(layer.outputs);
  return count;
}

/// Returns a chunk's cycles.
double add_deep_pass(Plan& plan, const Image& image, gpu::Limits limits) {
  DeepShape& shape = plan.deep;
  shape.layers = static_cast<int>(image.layers.size());
  shape.activations = plan.shared_floats;
  for (const LayerImage& layer : image.layers) {
    shape.output_pitch = Plan::row_pitch(layer.outputs);
    shape.outputs = reserve(plan, (&layer == &image.layers.back() ? 1 : 2) * plan.rows * shape.output_pitch);
  }
  const LayerImage& last = image.layers.back();
  shape.output_parts =
      std::max(std::min({warps / (tiles(plan.rows) * tiles(last.outputs)), last.inputs / 32, 4}), 1);
  reserve(plan, (shape.output_parts - 1) * plan.rows * shape.output_pitch);
  shape.zeros = reserve(plan, round_up(last.outputs, tile));
  const int lanes = std::min({32, 2 * image.widths.back() - 1, Plan::workers / plan.rows});
  shape.row_lane_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(lanes))) - 1;
  if (!fits(plan, limits)) return 0;

  // Coming last, the tasks also take the reads of tiles that overhang the activations.
  const DeepTasks work(image, plan);
  std::ranges::copy(work.phase_ends, shape.phase_ends);
  shape.tasks = reserve(plan, work.phase_ends.back() * task_floats);
  return cycles::score + work.cycles;
}

struct Planner {
  const Image& image;
  const Run& run;
  gpu::Limits limits;
  int warp_units = 0;  ///< of the shallow pass; 0 for the deep one

  [[nodiscard]] bool shallow() const { return warp_units > 0; }

  [[nodiscard]] int row_multiple() const { return shallow() ? ShallowShape::warp_rows : tile; }

  [[nodiscard]] std::optional<Plan> attempt(int replicas, Exchange exchange, int rows, int chunks,
                                            int planes) const {
    Plan plan = base_plan(image, run, replicas, exchange, rows, planes, limits);
    plan.step_cycles +=
        chunks * (shallow() ? add_shallow_pass(plan, image, warp_units) : add_deep_pass(plan, image, limits));
    if (!fits(plan, limits)) return std::nullopt;
    return plan;
  }

  /// The plan with the fewest chunks a step that fits in shared memory.
  [[nodiscard]] std::optional<Plan> fit(int replicas, Exchange exchange) const {
    const int replica_rows = ceil_div(run.course.batch, replicas);
    const int multiple = row_multiple();
    const int widest = shallow() ? warps / (image.layers[0].outputs / warp_units) * multiple : Plan::workers;
    for (int most = std::min(round_up(replica_rows, multiple), widest); most > 0; most -= multiple) {
      const int chunks = ceil_div(replica_rows, most);
      const int rows = round_up(ceil_div(replica_rows, chunks), multiple);
      if (shallow()) {
        if (auto plan = attempt(replicas, exchange, rows, chunks, rows / multiple)) return plan;
        continue;
      }
      // Planes give idle warps some rows of the weight gradients.
      int planes = std::clamp(warps / gradient_tiles(image), 1, std::max(rows / 32, 1));
      const int fewest = exchange == Exchange::l2 ? 0 : 1;
      if (planes == 1 && chunks == 1) planes = fewest;
      for (; planes >= fewest; --planes) {
        if (auto plan = attempt(replicas, exchange, rows, chunks, planes)) return plan;
      }
    }
    return std::nullopt;
  }

  /// Tries ever fewer replicas, each time only as many as have rows to work on.
  void add_plans(std::vector<Plan>& plans, Search search) const {
    if (image.size > limits.shared_bytes / 4) return;
    const int batch = run.course.batch;
    double least = INFINITY;
    for (int wanted = limits.multiprocessors / image.slices, previous = 0; previous != 1;
         wanted = wanted * 3 / 4) {
      const int replicas = ceil_div(batch, round_up(ceil_div(batch, std::max(wanted, 1)), row_multiple()));
      if (std::exchange(previous, replicas) == replicas) continue;
      const auto add = [&](Exchange exchange) {
        const std::optional<Plan> plan = fit(replicas, exchange);
        if (plan) plans.push_back(*plan);
        return plan ? plan->step_cycles : 0;
      };
      const double took = add(replicas > 1 ? Exchange::l2 : Exchange::none);
      if (limits.hopper && !shallow() && replicas > 1 && replicas <= Plan::largest_cluster)
        add(Exchange::cluster);
      // From here on, more rows cost more than a quicker exchange can save.
      if (took > 0) least = std::min(least, took);
      if (search == Search::quick && took > least + 2 * cycles::replica_exchange) return;
    }
  }
};

}  // namespace

std::vector<OnChipPlan> on_chip_plans(const Architecture& architecture, const Run& run, gpu::Limits limits,
                                      Search search) {
  std::vector<Plan> plans;
  if (architecture.layers() > DeepShape::most_layers || run.course.batch > 1 << 28) return plans;
  for (const int warp_units : {16, 32}) {
    if (architecture.layers() != 2 || architecture.outputs() != 1) break;
    const int all_groups = ceil_div(architecture.widths[1], warp_units);
    for (int groups = 1; groups <= std::min(all_groups, warps); ++groups) {
      const int slices = ceil_div(all_groups, groups);
      if (ceil_div(all_groups, slices) < groups || slices > (limits.hopper ? Plan::largest_cluster : 1))
        continue;
      Planner{Image(architecture, groups * warp_units), run, limits, warp_units}.add_plans(plans, search);
    }
  }
  if (plans.empty()) Planner{Image(architecture), run, limits}.add_plans(plans, search);
  return plans;
}

}  // namespace indwell::network::resident
