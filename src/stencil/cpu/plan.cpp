#include "stencil/cpu/plan.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>

namespace indwell::stepping::cpu {
namespace {

/// With rows this long, those that a stack of planes has in use fit in the nearest cache. A lone step waits
/// for memory instead, which is quickest in long runs.
constexpr Index row_bytes = 2 << 10, lone_step_row_bytes = 8 << 10;
/// Of one plane in the front.
constexpr Index band_bytes = 12 << 10, lone_step_band_bytes = 64 << 10, least_band_rows = 12;
/// A grid this small stays in a core's own cache.
constexpr Index small_grid_bytes = 128 << 10;

/// A thread's own cache and its share of the last one, within limits on each thread and on all together.
Index ring_bytes(int threads) {
  constexpr Index own = 2 << 20, shared = 16 << 20, most = 6656 << 10, most_together = 48 << 20;
  return std::min({own + shared / threads, most, most_together / threads});
}

// Costs, in steps of one cell.
constexpr double thread_start = 4e5, thread_meeting = 1e4, cached_transfer = 0.5, memory_transfer = 2,
                 turned_transfer = 8;

Plan turned_for_long_rows(const Job& job) {
  constexpr Index short_row = 20, long_row = 128;
  const auto [nz, ny, nx] = job.shape;
  const Axes axes = nx >= short_row || std::max(nz, ny) < 4 * nx + short_row ? Axes::zyx
                    : ny >= std::min(nz, long_row)                           ? Axes::zxy
                                                                             : Axes::yxz;
  const auto turn = [&]<class T>(const std::array<T, 3>& values) {
    const auto [z, y, x] = values;
    return axes == Axes::zyx ? values : axes == Axes::zxy ? std::array{z, x, y} : std::array{y, x, z};
  };
  return {axes, turn(job.shape), turn(Extents{ny * nx, nx, 1}), turn(job.boundaries)};
}

bool small_tiles_are_forced() {
  const char* setting = std::getenv("INDWELL_STENCIL_PLAN");
  return setting != nullptr && std::string_view(setting) == "small-tiles";
}

Plan with_small_tiles(Plan plan, const Job& job) {
  const auto [planes, rows, columns] = plan.shape;
  plan.threads = job.threads;
  plan.depth = 5;
  plan.tiles = {ceil_div<Index>(planes, 14), ceil_div<Index>(rows, 9), ceil_div<Index>(columns, 40)};
  plan.front = {stacked_planes, 3, columns};
  return plan;
}

int useful_threads(const Job& job) {
  const auto cells = static_cast<double>(job.shape[0] * job.shape[1] * job.shape[2]);
  const double worth_starting = std::sqrt(cells * static_cast<double>(job.steps) / thread_start);
  return static_cast<int>(
      std::clamp<double>(std::min(worth_starting, cells / thread_meeting), 1, job.threads));
}

/// Also cuts long rows.
void shape_front(Plan& plan, const Job& job) {
  const auto [planes, rows, columns] = plan.shape;
  const bool lone_step = job.steps == 1 && plan.axes == Axes::zyx;
  const Index row = lone_step ? lone_step_row_bytes : row_bytes,
              band = lone_step ? lone_step_band_bytes : band_bytes;
  plan.tiles[2] = std::max<Index>(1, (columns * job.value_bytes + row / 2) / row);
  const Index band_rows = band / (ceil_div(columns, plan.tiles[2]) * job.value_bytes);
  plan.front = {(lone_step ? 1 : 2) * Index{stacked_planes}, std::max(band_rows, least_band_rows), columns};
  const bool small = planes * rows * columns * job.value_bytes <= small_grid_bytes;
  for (int axis = 0; axis < 2; ++axis) {
    if (small || plan.shape[axis] <= 2 * plan.front[axis]) plan.front[axis] = plan.shape[axis];
  }
}

/// A step's time. A tile reads a margin of `depth` cells, and steps half of it on average.
double cost(const Plan& plan, double transfer) {
  double owned = 1, read = 1, stepped = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const auto own = static_cast<double>(ceil_div(plan.shape[axis], plan.tiles[axis]));
    const auto reach = static_cast<double>(plan.reach(axis));
    owned *= own;
    read *= reach;
    stepped *= own + (reach - own) * (plan.depth - 1) / (2 * plan.depth);
  }
  const double tile = stepped * plan.depth + transfer * (read + owned);
  return (tile * ceil_div(plan.tile_count(), plan.threads) + (plan.threads > 1 ? thread_meeting : 0)) /
         plan.depth;
}

}  // namespace

Index Plan::reach(int axis) const {
  const Index own = ceil_div(shape[axis], tiles[axis]);
  if (whole(axis)) return own;
  if (boundaries[axis] == Boundary::periodic) return own + 2 * depth;
  return std::min(shape[axis], own + std::min<Index>(tiles[axis] - 1, 2) * depth);
}

Index Plan::ring_planes() const { return std::min(reach(0), front[0] + depth + 1); }

Plan plan_for(const Job& job) {
  Plan plan = turned_for_long_rows(job);
  if (small_tiles_are_forced()) return with_small_tiles(plan, job);
  const auto [planes, rows, columns] = plan.shape;
  const Index bytes = planes * rows * columns * job.value_bytes;
  plan.threads = useful_threads(job);
  shape_front(plan, job);

  const Index budget = ring_bytes(plan.threads);
  const double transfer = plan.axes != Axes::zyx              ? turned_transfer
                          : 2 * bytes < budget * plan.threads ? cached_transfer
                                                              : memory_transfer;
  Plan best = plan;
  double least = INFINITY;
  for (const Index most_steps : {1, 2, 3, 4, 6, 8, 10, 12, 16, 24, deepest}) {
    plan.depth = static_cast<int>(ceil_div(job.steps, ceil_div(job.steps, most_steps)));
    const Index ring_row_bytes =
        (job.has_source ? 3 : 2) * plan.ring_planes() * plan.reach(2) * job.value_bytes;
    const Index own_rows = budget / ring_row_bytes - 2 * plan.depth;
    if (plan.depth > 1 && own_rows < std::min<Index>(rows, plan.depth)) break;
    const Index fewest = ceil_div(rows, std::max<Index>(own_rows, 1));
    for (Index slabs = 1; slabs <= std::min<Index>(plan.threads, planes); ++slabs) {
      for (Index strips = fewest; strips < std::min(fewest + plan.threads, rows + 1); ++strips) {
        Plan other = plan;
        other.tiles = {slabs, strips, plan.tiles[2]};
        if (const double time = cost(other, transfer); time < least) {
          best = other;
          least = time;
        }
      }
    }
    if (most_steps >= job.steps) break;
  }
  return best;
}

}  // namespace indwell::stepping::cpu
