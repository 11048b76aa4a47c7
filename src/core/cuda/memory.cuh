// Vector accesses, and copies from global to shared memory that run in the background (from sm_80 on).
#pragma once

namespace indwell {

__device__ __forceinline__ void operator+=(float4& sum, float4 term) {
  sum = {sum.x + term.x, sum.y + term.y, sum.z + term.z, sum.w + term.w};
}

}  // namespace indwell

namespace indwell::gpu {

__device__ __forceinline__ float2& as_float2(float* data) { return *reinterpret_cast<float2*>(data); }
__device__ __forceinline__ float4& as_float4(float* data) { return *reinterpret_cast<float4*>(data); }
__device__ __forceinline__ float4 load4(const float* data) { return *reinterpret_cast<const float4*>(data); }

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

__device__ __forceinline__ void copy_async(float* shared, const float* global) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(shared)), "l"(global)
               : "memory");
#else
  *shared = *global;
#endif
}

/// Copies four aligned floats, or writes zeros without reading if they are not `present`.
__device__ __forceinline__ void copy4_async(float* shared, const float* global, bool present = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(present ? 16 : 0)
               : "memory");
#else
  as_float4(shared) = present ? load4(global) : float4{};
#endif
}

/// Closes this thread's group of copies.
__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits until at most `Pending` of this thread's groups are under way.
template <int Pending = 0>
__device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

}  // namespace indwell::gpu
