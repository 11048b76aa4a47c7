#pragma once

#include "core/cuda/runtime.hpp"

namespace indwell::gpu {

/// Host memory that kernels write to while they run. It starts as zeros. Pages are kept for later use, as the
/// driver takes a millisecond to make one.
class HostPage {
 public:
  static constexpr std::size_t bytes = 16 << 10;

  /// For kernels on the scope's stream.
  explicit HostPage(const Scope& scope);
  /// Waits for that stream.
  ~HostPage();
  HostPage(const HostPage&) = delete;
  HostPage& operator=(const HostPage&) = delete;

  [[nodiscard]] void* data() const { return data_; }

 private:
  Device device_;
  cudaStream_t stream_;
  void* data_ = nullptr;
};

}  // namespace indwell::gpu
