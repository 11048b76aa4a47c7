#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace indwell {

/// Where a job runs, or where an array lives.
struct Device {
  enum class Kind : std::uint8_t { automatic, cpu, cuda };
  Kind kind = Kind::automatic;
  int index = 0;

  static constexpr Device cpu() { return {Kind::cpu, 0}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  /// Reads "auto", "cpu", "cuda" or "cuda:N".
  static Device parse(std::string_view text);

  [[nodiscard]] constexpr bool is_cuda() const { return kind == Kind::cuda; }
  [[nodiscard]] std::string name() const;
  bool operator==(const Device&) const = default;
};

/// How a call runs, as opposed to what it computes. Both callbacks run on the calling thread.
struct RunOptions {
  Device device = {};
  /// CPU threads; 0 means as many as affinity and container quotas allow.
  int threads = 0;
  /// The `cudaStream_t` on which GPU work is ordered; null is the legacy default stream.
  void* stream = nullptr;
  /// Polled about ten times a second. Returning true ends the call with `Cancelled`.
  std::function<bool()> cancelled = {};
  /// Told the units done (epochs, in training), their upper bound, and the latest loss.
  std::function<void(std::int64_t done, std::int64_t total, double loss)> progress = {};
};

struct GpuInfo {
  int index = 0;
  std::string name;
  int major = 0, minor = 0;
  int multiprocessors = 0;
  std::int64_t memory_bytes = 0;
  /// Why this build cannot use the card; empty if it can.
  std::string problem;
};

struct SystemInfo {
  std::string version;
  std::string simd;
  int threads = 0;
  /// The CUDA runtime's version, or empty in a build without CUDA.
  std::string cuda_version;
  std::vector<GpuInfo> gpus;
  /// Why no GPU can be used; empty if one can.
  std::string gpu_problem;
};

/// Describes this build and machine. Starts CUDA.
SystemInfo system_info();

/// The library's version, such as "0.1.0".
std::string_view version();

}  // namespace indwell
