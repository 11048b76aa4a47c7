#include "stencil/cuda/plan.hpp"

#include <cstdlib>
#include <string_view>

namespace indwell::stepping {
namespace {

constexpr double launch_microseconds = 2.5, bytes_per_microsecond_and_multiprocessor = 20e3;

double single_step_microseconds(const Job& job) {
  const auto cells = static_cast<double>(job.shape[0] * job.shape[1] * job.shape[2]);
  const double bytes = cells * job.value_bytes * (job.has_source ? 3 : 2);
  return launch_microseconds +
         bytes / (bytes_per_microsecond_and_multiprocessor * job.limits.multiprocessors);
}

Plan fastest(const Job& job) {
  // There, even a single step waits for its arithmetic.
  if (job.value_bytes == 8 && !job.limits.fast_float64) return {};
  if (job.may_reside) {
    if (const std::optional<Bricks> bricks = best_bricks(job)) return {.bricks = bricks};
  }
  const std::optional<Tiling> tiling = best_tiling(job);
  if (tiling && microseconds(job, *tiling) < levels * single_step_microseconds(job))
    return {.tiling = tiling};
  return {};
}

}  // namespace

Plan plan_for(const Job& job) {
  const char* setting = std::getenv("INDWELL_STENCIL_PLAN");
  const std::string_view forced = setting == nullptr ? "" : setting;
  if (forced == "single") return {};
  if (forced == "sweep" || forced == "small-tiles") return {.tiling = best_tiling(job, forced != "sweep")};
  if (forced == "small-bricks" && job.may_reside) return {.bricks = best_bricks(job, true)};

  // A search takes as long as a small job, and jobs come in runs.
  thread_local Job last_job;
  thread_local Plan last_plan;
  if (job != last_job) last_plan = fastest(job);
  last_job = job;
  return last_plan;
}

}  // namespace indwell::stepping
