// Every kernel is compiled for the same cards, so one that does nothing speaks for them all.
#include "core/cuda/runtime.hpp"
#include "core/cuda/warpgroup.cuh"

namespace indwell::gpu {
namespace {

// No attribute tells sm_90a from sm_90, so the block size does.
__global__ void __launch_bounds__(has_warpgroups ? warpgroup_threads : 32) probe() {}

}  // namespace

cudaError_t find_features(Limits& limits) {
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, probe);
  limits.hopper = attributes.ptxVersion >= 90;
  limits.warpgroups = attributes.maxThreadsPerBlock == warpgroup_threads;
  return status;
}

}  // namespace indwell::gpu
