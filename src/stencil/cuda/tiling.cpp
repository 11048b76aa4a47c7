#include "stencil/cuda/tiling.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>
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

double microseconds(const SweepJob& job, const Tiling& tiling) {
  const int warps = tiling.threads() / warp_threads, multiprocessors = job.limits.multiprocessors;
  const int room =
      std::min(most_sweep_threads / tiling.threads(), job.limits.shared_bytes / tiling.shared_bytes);
  const int together = std::min(room, ceil_div(tiling.blocks(), multiprocessors));
  const int waves = ceil_div(tiling.blocks(), together * multiprocessors);
  const double turn = 0.25 + 0.07 * warps * together + 0.15 * ceil_div(warps * together, schedulers);
  const int width = tiling.x.patches * 16;
  return waves * (1.5 + (tiling.slab_planes + 2 * levels) * turn) * (1 + 16.0 / width);
}

std::optional<Tiling> search(const SweepJob& job, std::string_view plan) {
  if (plan == "single") return std::nullopt;
  const bool small = plan == "small-tiles";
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
        if (!best || time < least) best = tiling, least = time;
      }
    }
  }
  return best;
}

}  // namespace

std::optional<Tiling> tiling_for(const SweepJob& job) {
  if (const char* forced = std::getenv("TILING")) {
    Tiling t;
    sscanf(forced, "%d %d %d %d %d", &t.y.patches, &t.y.tiles, &t.x.patches, &t.x.tiles, &t.slab_planes);
    t.slabs = ceil_div<int>(job.shape[0], t.slab_planes);
    t.shared_bytes = t.threads() * 16 * slots_per_thread(job.value_bytes, job.has_source);
    return t;
  }
  if (const char* plan = std::getenv("INDWELL_STENCIL_PLAN"); plan != nullptr && *plan != 0) {
    return search(job, plan);
  }
  thread_local SweepJob last_job;
  thread_local std::optional<Tiling> last_tiling;
  if (job != last_job) last_tiling = search(job, ""), last_job = job;
  return last_tiling;
}

}  // namespace indwell::stepping
