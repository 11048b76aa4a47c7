// Lets one suite run on every device present, in each of the ways that the device can work.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "indwell/device.hpp"

namespace indwell::test {

/// Environment variables, by name.
using Settings = std::map<std::string, std::string>;

/// A GPU with one of its strategies, or the CPU at one SIMD level.
struct Backend {
  std::string name;
  Device device;
  Settings settings = {};
  std::string why_missing = {};

  friend std::ostream& operator<<(std::ostream& out, const Backend& backend) { return out << backend.name; }
};

struct GpuVariant {
  std::string suffix, plan = {}, limits = {};
};

/// Each SIMD level, and each GPU in each variant, whose plan goes in `plan_variable`. The best level also
/// runs under `cpu_plan`, if there is one.
std::vector<Backend> backends(const std::string& plan_variable, const std::vector<GpuVariant>& variants,
                              const std::string& cpu_plan = "");

inline bool wants_huge_tests() {
  const char* setting = std::getenv("INDWELL_TEST_HUGE");
  return setting != nullptr && std::string(setting) == "1";
}

/// Runs each test on every backend, and skips those that this machine lacks.
class BackendTest : public testing::TestWithParam<Backend> {
 public:
  static RunOptions on_device() { return {.device = GetParam().device}; }

 protected:
  void SetUp() override;
  void TearDown() override;

 private:
  Settings outer_settings_;
};

}  // namespace indwell::test
