#include "stencil/cuda/bricks.hpp"

namespace indwell::stepping {
namespace {

/// The shared memory in which teams take their turns.
constexpr int turn_bytes = 128;

/// How long a step takes on an H100.
double microseconds(const Bricks& bricks) {
  const double work = 0.7 * ceil_div(bricks.threads(), 128) + 0.0008 * bricks.volume();
  const double exchange = bricks.surface() > 0 ? 0.58 + 0.0028 * bricks.teams * bricks.surface() : 0;
  // Long rows load and store a little faster.
  return std::max(bricks.teams * work + 0.1, work + exchange) - 0.001 * bricks.cubes[2];
}

}  // namespace

std::optional<Bricks> best_bricks(const Job& job, bool small) {
  std::array<int, 3> cubes{};
  for (int axis = 0; axis < 3; ++axis) {
    if (job.shape[axis] > 1 << 17) return std::nullopt;
    if (!holds_its_cells(job.boundaries[axis]) && job.shape[axis] % cube_side != 0) return std::nullopt;
    cubes[axis] = ceil_div(static_cast<int>(job.shape[axis]), cube_side);
  }
  const int thread_bytes = 16 * slots_per_cube(job.value_bytes, job.has_source);
  const int most_threads =
      std::min(most_resident_threads, (job.limits.shared_bytes - turn_bytes) / thread_bytes);
  const int most_blocks = job.limits.multiprocessors;
  const auto cost = [small](const Bricks& bricks) {
    return small ? -1000 * bricks.teams - bricks.blocks() : microseconds(bricks);
  };
  std::optional<Bricks> best;
  const auto consider = [&](const std::array<int, 3>& parts, int teams) {
    Bricks bricks{.teams = teams};
    for (int axis = 0; axis < 3; ++axis) {
      bricks.cubes[axis] = ceil_div(cubes[axis], parts[axis]);
      bricks.count[axis] = ceil_div(cubes[axis], bricks.cubes[axis]);
    }
    if (std::int64_t{bricks.cubes[0]} * bricks.cubes[1] * bricks.cubes[2] > most_threads) return;
    if (bricks.count[0] % teams != 0 || teams * bricks.threads() > most_threads) return;
    if (!best || cost(bricks) < cost(*best)) best = bricks;
  };
  for (int z = 1; z <= std::min(cubes[0], most_blocks); ++z) {
    for (int y = 1; y <= std::min(cubes[1], most_blocks / z); ++y) {
      for (int x = 1; x <= std::min(cubes[2], most_blocks / z / y); ++x) {
        consider({z, y, x}, 1);
        if (job.limits.hopper) consider({2 * z, y, x}, 2);
      }
    }
  }
  return best;
}

}  // namespace indwell::stepping
