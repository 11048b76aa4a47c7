#include "learn/network/cuda/strategy.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "learn/network/cuda/layered.hpp"

namespace indwell::network::resident {
namespace {

/// The on-chip kernel can pause only between steps, so a step must be much shorter than a launch.
constexpr double longest_step_cycles = 4e7;

}  // namespace

Strategy choose_strategy(const gpu::Scope& scope, const Architecture& architecture, const Run& run) {
  const gpu::Limits limits = scope.limits();
  const double layered_cycles =
      layered_step_cycles(Image(architecture), run.activation, run.course.batch, limits);
  const char* setting = std::getenv("INDWELL_GPU_PLAN");
  const bool forced = setting != nullptr && *setting != '\0';
  std::vector<OnChipPlan> plans =
      on_chip_plans(architecture, run, limits, forced ? Search::whole : Search::quick);

  if (!forced) {
    const double most = std::min(layered_cycles, longest_step_cycles);
    std::erase_if(plans, [&](const OnChipPlan& plan) { return plan.step_cycles > most; });
    std::ranges::stable_sort(plans, {}, &OnChipPlan::step_cycles);
  } else {
    double slices = 0;
    double replicas = 0;
    char comma = 0;
    std::istringstream words(setting);
    if (!(words >> slices >> comma >> replicas)) plans.clear();
    int warp_units = 0;
    bool clustered = false;
    words >> comma >> warp_units >> comma >> clustered;
    std::ranges::stable_sort(plans, {}, [&](const OnChipPlan& plan) {
      return std::abs(std::log(plan.slices / slices)) + std::abs(std::log(plan.replicas / replicas)) +
             (plan.shallow.warp_units == warp_units ? 0 : 1) +
             ((plan.exchange == Exchange::cluster) == clustered ? 0 : 1);
    });
  }
  for (const OnChipPlan& plan : plans) {
    if (scope.capacity(kernel_for(plan), plan.launch()) >= plan.launch().blocks)
      return {plan, plan.step_cycles};
  }
  return {std::nullopt, layered_cycles};
}

}  // namespace indwell::network::resident
