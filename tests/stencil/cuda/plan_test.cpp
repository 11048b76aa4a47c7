// The plans are host code, so these run without a GPU.
#include "stencil/cuda/plan.hpp"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

namespace indwell::stepping {
namespace {

constexpr gpu::Limits hopper{
    .multiprocessors = 132, .shared_bytes = 227 << 10, .hopper = true, .fast_float64 = true};
constexpr gpu::Limits smallest{.multiprocessors = 24, .shared_bytes = 64 << 10};

Job any_job(int longest) {
  Job job{.value_bytes = *rc::gen::element(4, 8),
          .has_source = *rc::gen::arbitrary<bool>(),
          .limits = *rc::gen::arbitrary<bool>() ? hopper : smallest};
  for (int axis = 0; axis < 3; ++axis) {
    job.shape[axis] = *rc::gen::inRange(3, longest);
    job.boundaries[axis] = static_cast<Boundary>(*rc::gen::inRange(0, 4));
  }
  return job;
}

/// Whether each cell lies outside some tile's halo, and no face runs through a patch.
bool covers(const Cut& cut, int patch, std::int64_t extent, Boundary boundary) {
  const bool periodic = boundary == Boundary::periodic;
  std::int64_t covered = 0;
  for (int tile = 0; tile < cut.tiles; ++tile) {
    const std::int64_t start = cut.start(tile, patch, extent, periodic), end = start + cut.patches * patch;
    if (start < 0 && (!periodic || start % patch != 0)) return false;
    if (end > extent && (!periodic || (end - extent) % patch != 0)) return false;
    const bool has_faces = !periodic || cut.tiles == 1;
    if ((has_faces && start == 0 ? start : start + levels) > covered) return false;
    covered = std::max(covered, has_faces && end == extent ? end : end - levels);
  }
  return covered == extent;
}

RC_GTEST_PROP(StencilPlan, TilesCoverTheGridAndFitTheCard, (bool small)) {
  const Job job = any_job(700);
  const std::optional<Tiling> found = best_tiling(job, small);
  RC_ASSERT(found.has_value() || std::min(job.shape[1], job.shape[2]) < 12);
  if (!found) return;
  const Tiling& tiling = *found;
  RC_ASSERT(covers(tiling.y, patch_rows, job.shape[1], job.boundaries[1]));
  RC_ASSERT(covers(tiling.x, 16 / job.value_bytes, job.shape[2], job.boundaries[2]));
  RC_ASSERT(ceil_div<std::int64_t>(job.shape[0], tiling.slab_planes) == tiling.slabs);
  RC_ASSERT(tiling.threads() <= most_sweep_threads);
  RC_ASSERT(tiling.shared_bytes <= job.limits.shared_bytes);
}

RC_GTEST_PROP(StencilPlan, BricksCoverTheGridAndAllRunAtOnce, (bool small)) {
  const Job job = any_job(90);
  const std::optional<Bricks> found = best_bricks(job, small);
  if (!found) return;
  const Bricks& bricks = *found;
  for (int axis = 0; axis < 3; ++axis) {
    RC_ASSERT(ceil_div<std::int64_t>(job.shape[axis], cube_side * bricks.cubes[axis]) == bricks.count[axis]);
  }
  RC_ASSERT(bricks.blocks() <= job.limits.multiprocessors);
  const int threads = bricks.teams * bricks.threads();
  RC_ASSERT(bricks.count[0] % bricks.teams == 0);
  RC_ASSERT(threads <= most_resident_threads);
  RC_ASSERT(16 * threads * slots_per_cube(job.value_bytes, job.has_source) <= job.limits.shared_bytes);
}

TEST(StencilPlan, PicksEachKernelWhereItIsFastest) {
  const auto plan = [](Extents shape, int value_bytes = 4, gpu::Limits limits = hopper) {
    return plan_for({.shape = shape, .value_bytes = value_bytes, .may_reside = true, .limits = limits});
  };
  EXPECT_TRUE(plan({128, 128, 128}).bricks);
  EXPECT_TRUE(plan({128, 128, 128}, 8).bricks);
  EXPECT_TRUE(plan({301, 203, 407}).tiling);
  EXPECT_TRUE(plan({2048, 2048, 2048}).tiling);
  EXPECT_TRUE(plan({256, 256, 256}, 4, smallest).tiling);
  EXPECT_EQ(plan({256, 256, 256}, 8, smallest).most_steps(), 1);
  EXPECT_EQ(plan({4'000'000, 3, 3}).most_steps(), 1);
}

}  // namespace
}  // namespace indwell::stepping
