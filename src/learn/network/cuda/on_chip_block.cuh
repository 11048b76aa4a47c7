#pragma once

#include "core/cuda/cluster.cuh"
#include "core/cuda/reduce.cuh"
#include "learn/network/cuda/on_chip_plan.hpp"

namespace indwell::network::resident {

using Workers = gpu::Team<1, OnChipPlan::workers>;

/// What a block's code works on.
struct Block {
  const Run& run;
  const OnChipPlan& plan;
  float* shared;
  gpu::Shared memory;  ///< the same
  int slice, team;

  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  /// Through a shuffle, which tells the compiler that the warp does not diverge on it.
  __device__ static int warp() { return __shfl_sync(gpu::whole_warp, thread() / 32, 0); }

  __device__ float* in_slice(float* image) const { return image + slice * run.image_size; }
  [[nodiscard]] __device__ float* gradients_of(int replica) const {
    return plan.replica_gradients + (slice * plan.replicas + replica) * run.image_size;
  }

  [[nodiscard]] __device__ gpu::Mailbox mailbox(int index) const {
    return {memory + plan.mailboxes + gpu::Mailbox::floats * index};
  }

  /// The workers copy whole float4s.
  __device__ static void copy(const float* from, float* to, int count) {
#pragma unroll 1
    for (int i = 4 * thread(); i < count; i += 4 * Workers::threads)
      gpu::as_float4(to + i) = gpu::load4(from + i);
  }
};

}  // namespace indwell::network::resident
