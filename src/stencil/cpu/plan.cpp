#include "stencil/cpu/plan.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>

namespace indwell::stepping::cpu {
namespace {

/// The rows that a stack of planes has in use then fit in the nearest cache.
constexpr Index row_bytes = 2048;
/// Of one plane in the front.
constexpr Index band_bytes = 8192;
/// A thread's share of the outer caches, and all threads' together.
constexpr Index ring_bytes = 3 << 20, all_rings_bytes = 40 << 20, least_ring_bytes = 512 << 10;
/// A grid this small stays in a core's own cache.
constexpr Index small_grid_bytes = 128 << 10;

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
  const auto [planes, rows, columns] = plan.shape;
  if (small_tiles_are_forced()) {
    plan.threads = job.threads;
    plan.depth = 5;
    plan.tiles = {ceil_div<Index>(planes, 14), ceil_div<Index>(rows, 9), ceil_div<Index>(columns, 40)};
    plan.front = {stacked_planes, 3, columns};
    return plan;
  }

  const Index cells = planes * rows * columns, bytes = cells * job.value_bytes;
  const double work = static_cast<double>(cells) * static_cast<double>(job.steps);
  plan.threads = static_cast<int>(std::clamp<double>(
      std::min(std::sqrt(work / thread_start), static_cast<double>(cells) / thread_meeting), 1, job.threads));
  plan.tiles[2] = std::max<Index>(1, (columns * job.value_bytes + row_bytes / 2) / row_bytes);
  const Index width_bytes = ceil_div(columns, plan.tiles[2]) * job.value_bytes;
  plan.front = {8, std::max<Index>(band_bytes / width_bytes, 4), columns};
  for (int axis = 0; axis < 2; ++axis) {
    if (bytes <= small_grid_bytes || plan.shape[axis] <= 2 * plan.front[axis])
      plan.front[axis] = plan.shape[axis];
  }

  const Index budget = std::clamp(all_rings_bytes / plan.threads, least_ring_bytes, ring_bytes);
  const double transfer = plan.axes != Axes::zyx              ? turned_transfer
                          : 2 * bytes < budget * plan.threads ? cached_transfer
                                                              : memory_transfer;
  Plan best = plan;
  double least = INFINITY;
  for (const int depth : {1, 2, 3, 4, 6, 8, 10, 12, 16, 24, deepest}) {
    plan.depth = static_cast<int>(std::min<Index>(depth, job.steps));
    const Index rings = job.has_source ? 3 : 2;
    const Index ring_rows = budget / (rings * plan.ring_planes() * plan.reach(2) * job.value_bytes);
    if (ring_rows < rows + 2 * plan.depth && ring_rows <= 3 * plan.depth) break;
    const Index fewest = ring_rows >= rows + 2 * plan.depth ? 1 : ceil_div(rows, ring_rows - 2 * plan.depth);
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
    if (depth >= job.steps) break;
  }
  return best;
}

}  // namespace indwell::stepping::cpu
