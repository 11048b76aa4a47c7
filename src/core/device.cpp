#include "indwell/device.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <utility>

#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "core/simd.hpp"
#include "core/threads.hpp"
#include "indwell/error.hpp"

namespace indwell {
namespace {

constexpr double cuda_start_seconds = 0.3;

std::string gpu_problem(int index) {
  if constexpr (gpu::built) {
    // A card stays usable until a fork, and asking again would cost a small product a tenth of its time.
    thread_local std::optional<std::pair<int, int>> usable;
    const std::pair card{index, fork_generation()};
    if (usable == card) return {};
    std::string problem = gpu::problem(index);
    if (problem.empty()) usable = card;
    return problem;
  }
  std::error_code ignored;
  return std::filesystem::exists("/dev/nvidiactl", ignored)
             ? "this machine has an NVIDIA GPU, but indwell was built without CUDA; put nvcc on PATH and "
               "build again"
             : "indwell was built without CUDA, and this machine shows no NVIDIA GPU";
}

double start_seconds() {
  if constexpr (gpu::built) {
    if (gpu::started()) return 0;
  }
  return cuda_start_seconds;
}

}  // namespace

Device Device::parse(std::string_view text) {
  if (text == "auto") return {};
  if (text == "cpu") return cpu();
  if (text == "cuda") return cuda();
  if (constexpr std::string_view prefix = "cuda:"; text.starts_with(prefix)) {
    const std::string_view digits = text.substr(prefix.size());
    int number = -1;
    const auto* end = std::from_chars(digits.begin(), digits.end(), number).ptr;
    if (end == digits.end() && number >= 0) return cuda(number);
  }
  throw InputError(fmt::format("'{}' is not a device; use auto, cpu, cuda or cuda:N", text));
}

std::string Device::name() const {
  if (is_cuda()) return fmt::format("cuda:{}", index);
  return kind == Kind::cpu ? "cpu" : "auto";
}

std::string_view version() { return INDWELL_VERSION; }

SystemInfo system_info() {
  SystemInfo info;
  info.version = version();
  info.simd = simd_level();
  info.threads = available_threads();
  if constexpr (gpu::built) gpu::describe(info);
  if (std::ranges::none_of(info.gpus, [](const GpuInfo& card) { return card.problem.empty(); })) {
    info.gpu_problem = gpu_problem(0);
  }
  return info;
}

std::optional<Device> gpu_if_allowed(Device requested) {
  if (requested.is_cuda()) return choose_device(requested, {}, {});
  if (requested.kind == Device::Kind::automatic && gpu_problem(0).empty()) return Device::cuda();
  return std::nullopt;
}

Device choose_device(Device requested, MatrixView data, Forecast forecast) {
  if (requested.kind == Device::Kind::automatic && data.device.is_cuda()) requested = data.device;
  if (requested.is_cuda()) {
    const std::string problem = gpu_problem(requested.index);
    if (!problem.empty()) throw Error(fmt::format("cannot use {}: {}", requested.name(), problem));
  }
  if (requested.kind != Device::Kind::automatic) return requested;

  const double upload_seconds = static_cast<double>(data.size()) * sizeof(float) / upload_bytes_per_second;
  const bool gpu_wins = start_seconds() + upload_seconds + forecast.gpu_seconds < forecast.cpu_seconds;
  return gpu_wins && gpu_problem(0).empty() ? Device::cuda() : Device::cpu();
}

}  // namespace indwell
