#pragma once

#include "core/cuda/runtime.hpp"

namespace indwell::gpu {

/// Host memory that a card can reach while it runs. Pages are kept for later use, as the driver takes a
/// millisecond to make one.
class HostPage {
 public:
  static constexpr std::size_t bytes = 16 << 10;

  /// For work on the scope's stream. The first `bytes` start as zeros, and `size` is at least that.
  explicit HostPage(const Scope& scope, std::size_t size = bytes);
  /// Waits for that stream.
  ~HostPage();
  HostPage(const HostPage&) = delete;
  HostPage& operator=(const HostPage&) = delete;

  [[nodiscard]] void* data() const { return data_; }

 private:
  Device device_;
  cudaStream_t stream_;
  std::size_t size_;
  void* data_ = nullptr;
};

}  // namespace indwell::gpu
