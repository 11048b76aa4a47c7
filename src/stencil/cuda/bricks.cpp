#include "stencil/cuda/bricks.hpp"

namespace indwell::stepping {
namespace {

/// How long a step takes on an H100.
double microseconds(const Bricks& bricks) {
  const double work = 0.55 * ceil_div(bricks.threads(), 128) + 0.0007 * bricks.volume();
  return work + (bricks.blocks() > 1 ? 0.65 + 0.002 * bricks.surface() : 0);
}

}  // namespace

std::optional<Bricks> best_bricks(const Job& job, bool small) {
  std::array<int, 3> cubes{};
  for (int axis = 0; axis < 3; ++axis) {
    if (job.shape[axis] > 1 << 17) return std::nullopt;
    if (job.boundaries[axis] == Boundary::periodic && job.shape[axis] % cube_side != 0) return std::nullopt;
    cubes[axis] = ceil_div(static_cast<int>(job.shape[axis]), cube_side);
  }
  const int thread_bytes = 16 * slots_per_cube(job.value_bytes, job.has_source);
  const int most_threads = std::min(most_resident_threads, job.limits.shared_bytes / thread_bytes);
  const int most_blocks = job.limits.multiprocessors;
  std::optional<Bricks> best;
  for (int z = 1; z <= std::min(cubes[0], most_blocks); ++z) {
    for (int y = 1; y <= std::min(cubes[1], most_blocks / z); ++y) {
      for (int x = 1; x <= std::min(cubes[2], most_blocks / z / y); ++x) {
        Bricks bricks{.cubes = {ceil_div(cubes[0], z), ceil_div(cubes[1], y), ceil_div(cubes[2], x)}};
        if (std::int64_t{bricks.cubes[0]} * bricks.cubes[1] * bricks.cubes[2] > most_threads) continue;
        for (int axis = 0; axis < 3; ++axis) bricks.count[axis] = ceil_div(cubes[axis], bricks.cubes[axis]);
        if (bricks.threads() > most_threads) continue;
        if (!best || (small ? bricks.blocks() > best->blocks() : microseconds(bricks) < microseconds(*best)))
          best = bricks;
      }
    }
  }
  return best;
}

}  // namespace indwell::stepping
