// Kernels that are recorded once and launched many times.
#pragma once

#include <cuda_runtime_api.h>

#include <span>

namespace indwell::gpu {

/// It is built node by node, through a `Scope`. Capturing a stream would fail if another thread waited for
/// the card meanwhile.
class Graph {
 public:
  Graph();
  ~Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// Adds a kernel that waits for those `after`. If it is `early`, it may start before the first has ended.
  cudaGraphNode_t add(const cudaKernelNodeParams& kernel, std::span<const cudaGraphNode_t> after, bool early);

  /// Nothing is added after the first launch.
  void launch(cudaStream_t stream);

 private:
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t ready_ = nullptr;
};

}  // namespace indwell::gpu
