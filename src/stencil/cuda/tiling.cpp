#include "stencil/cuda/tiling.hpp"

#include <algorithm>
#include <vector>

namespace indwell::stepping {
namespace {

constexpr int warp_threads = 32, schedulers = 4;

/// The ways to cover an axis, each with the narrowest tiles that will do.
std::vector<Cut> cuts_of(std::int64_t extent, int patch, bool periodic, int most_patches) {
  std::vector<Cut> cuts;
  for (int patches = 1; patches <= most_patches && patches * patch <= extent; ++patches) {
    const int span = patches * patch, owned = span - 2 * levels;
    if (span < extent && owned < levels) continue;
    // A tile at a face needs no halo there, unless the axis wraps round.
    const std::int64_t tiles =
        span == extent ? 1 : ceil_div<std::int64_t>(extent - (periodic ? 0 : 2 * levels), owned);
    if (tiles < 1 << 24 && (cuts.empty() || tiles < cuts.back().tiles)) {
      cuts.push_back({patches, static_cast<int>(tiles)});
    }
  }
  return cuts;
}

}  // namespace

// The figures are fitted to 1,800 tilings of 17 grids on an H100, and are right to about a tenth.
double microseconds(const Job& job, const Tiling& tiling) {
  const int multiprocessors = job.limits.multiprocessors;
  const int room =
      std::min(most_sweep_threads / tiling.threads(), job.limits.shared_bytes / tiling.shared_bytes);
  const int together = std::min(room, ceil_div(tiling.blocks(), multiprocessors));
  const int waves = ceil_div(tiling.blocks(), together * multiprocessors);
  const int warps = together * tiling.threads() / warp_threads;
  const double turn = (0.07 + 0.09 * (warps + ceil_div(warps, schedulers))) * (1 + 1.3 / tiling.x.patches);
  const bool aligned = job.shape[2] * job.value_bytes % 16 == 0;
  const double burden =
      1 + (job.value_bytes == 8 ? 0.2 : 0) + (job.has_source ? 0.3 : 0) + (aligned ? 0 : 0.5);
  return 2 + waves * (5 + (tiling.slab_planes + 3) * turn * burden);
}

std::optional<Tiling> best_tiling(const Job& job, bool small) {
  const int thread_bytes = 16 * slots_per_thread(job.value_bytes, job.has_source);
  const int most_threads =
      std::min(most_sweep_threads, job.limits.shared_bytes / thread_bytes / warp_threads * warp_threads);
  const auto cuts = [&](int axis, int patch) {
    return cuts_of(job.shape[axis], patch, job.boundaries[axis] == Boundary::periodic,
                   small ? 4 * levels / patch : most_threads);
  };
  const std::int64_t planes = job.shape[0];
  std::optional<Tiling> best;
  double least = 0;
  const std::vector<Cut> across = cuts(2, 16 / job.value_bytes);
  for (const Cut& y : cuts(1, patch_rows)) {
    for (const Cut& x : across) {
      const std::int64_t tiles = std::int64_t{y.tiles} * x.tiles;
      if (y.patches * x.patches > most_threads || tiles > 1 << 24) break;
      for (int rounds = 1; rounds <= 16; ++rounds) {
        const std::int64_t slabs = std::max<std::int64_t>(rounds * job.limits.multiprocessors / tiles, 1);
        const std::int64_t depth = std::min<std::int64_t>(ceil_div(planes, slabs), small ? 5 : 1 << 16);
        Tiling tiling{y, x, static_cast<int>(ceil_div(planes, depth)), static_cast<int>(depth)};
        tiling.shared_bytes = tiling.threads() * thread_bytes;
        const double time = microseconds(job, tiling);
        if (best && time >= least) continue;
        best = tiling;
        least = time;
      }
    }
  }
  return best;
}

}  // namespace indwell::stepping
