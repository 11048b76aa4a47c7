#include "core/backend.hpp"

#include <cstdlib>

#include "core/simd.hpp"

namespace indwell::test {

std::vector<Backend> backends(const std::string& plan_variable, const std::vector<GpuVariant>& variants,
                              const std::string& cpu_plan) {
  std::vector<Backend> found;
  for (const std::string level : {"baseline", "avx2", "avx512"}) {
    const bool runs = static_cast<int>(found.size()) <= static_cast<int>(current_simd_level());
    found.push_back({"cpu_" + level,
                     Device::cpu(),
                     {{"INDWELL_SIMD", level}},
                     runs ? "" : "this CPU does not run " + level});
  }
  if (!cpu_plan.empty()) {
    Backend backend = found.at(static_cast<std::size_t>(current_simd_level()));
    backend.name += "_" + cpu_plan;
    backend.settings[plan_variable] = cpu_plan;
    found.push_back(backend);
  }
  const SystemInfo system = system_info();
  for (const GpuInfo& gpu : system.gpus) {
    for (const auto& [suffix, plan, limits] : variants) {
      found.push_back({"cuda_" + std::to_string(gpu.index) + suffix,
                       Device::cuda(gpu.index),
                       {{plan_variable, plan}, {"INDWELL_GPU_LIMITS", limits}},
                       gpu.problem});
    }
  }
  if (system.gpus.empty()) found.push_back({"cuda_0", Device::cuda(), {}, "no GPU: " + system.gpu_problem});
  return found;
}

void BackendTest::SetUp() {
  const Backend& backend = GetParam();
  if (!backend.why_missing.empty()) GTEST_SKIP() << backend.why_missing;
  for (const auto& [name, value] : backend.settings) {
    const char* outer = std::getenv(name.c_str());
    outer_settings_[name] = outer != nullptr ? outer : "";
    setenv(name.c_str(), value.c_str(), 1);
  }
}

void BackendTest::TearDown() {
  for (const auto& [name, value] : outer_settings_) setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace indwell::test
