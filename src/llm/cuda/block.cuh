// What the warps of a decode block share.
#pragma once

#include "core/cuda/exchange.cuh"
#include "core/cuda/memory.cuh"
#include "core/cuda/reduce.cuh"
#include "core/cuda/ring.cuh"
#include "llm/cuda/decode.hpp"
#include "llm/engine.hpp"

namespace indwell::llm::resident {

using Workers = gpu::Team<1, worker_threads>;

// The workers and the courier hand over to each other: one side arrives, and the other waits.
using Briefed = gpu::Team<2, worker_threads + 32>;  ///< the courier has left a query, or all blocks' summary
using Worked = gpu::Team<3, worker_threads + 32>;   ///< the workers have left their blends, or summaries
using Sampled = gpu::Team<4, worker_threads + 32>;

__device__ __forceinline__ int block() { return static_cast<int>(blockIdx.x); }
__device__ __forceinline__ int blocks() { return static_cast<int>(gridDim.x); }

/// A block's run of one stage's tasks. It is never empty.
struct alignas(8) Share {
  int first, count;
};

/// The extremes of some logits, as ranks, and the first token that has the top one.
struct alignas(16) Summary {
  static constexpr unsigned not_finite = UINT_MAX;

  __device__ void add(const Summary& other) {
    const bool better = other.top > top || (other.top == top && other.token < token);
    *this = {better ? other.top : top, better ? other.token : token, min(bottom, other.bottom)};
  }

  [[nodiscard]] __device__ Summary of_warp() const {
    const unsigned highest = gpu::max_lanes(top);
    return {highest, gpu::min_lanes(top == highest ? token : UINT_MAX), gpu::min_lanes(bottom)};
  }

  unsigned top = 0, token = UINT_MAX, bottom = UINT_MAX;
};

/// The start of a block's shared memory.
struct alignas(128) Board {
  float squares[worker_threads / 4];  ///< parts of the sum of squares of a norm's input
  float query[most_head_size];
  float2 blend_totals[worker_warps];
  Summary summaries[worker_warps], summary;
  Share shares[stage_count];
  Token token;
  float unused;
  gpu::Ring ring;
};
static_assert(sizeof(Board) == 4 * board_floats);

/// A thread's place in its block.
struct Place {
  /// The compiler would work out the board's address again for each access.
  __device__ Place()
      : Place(gpu::Shared(gpu::dynamic_shared()).pinned().address(), static_cast<int>(threadIdx.x)) {}
  __device__ Place(unsigned address, int thread) : address(address), thread(thread) {}

  /// The same, but new to the compiler. What it knows to be constant, it works out before the first token,
  /// and then has no registers for.
  [[nodiscard]] __device__ Place fresh() const { return {gpu::opaque(address), gpu::opaque(thread)}; }

  [[nodiscard]] __device__ int warp() const { return static_cast<int>(static_cast<unsigned>(thread) / 32); }
  [[nodiscard]] __device__ int lane() const { return thread & 31; }
  [[nodiscard]] __device__ float* floats(int offset) const {
    return static_cast<float*>(__cvta_shared_to_generic(address + 4 * offset));
  }
  [[nodiscard]] __device__ Board& board() const { return *reinterpret_cast<Board*>(floats(0)); }
  /// The input of a normed product. Attention and the sampler work here too, while it is free.
  [[nodiscard]] __device__ float* normed() const { return floats(board_floats); }
  /// The input of a product that adds to the residual; or the block's logits.
  [[nodiscard]] __device__ float* unnormed(const Plan& plan) const { return floats(plan.unnormed); }

  unsigned address;
  int thread;
};

/// The last workers fill a vector with zeros, up to a whole stride of tasks of `Rows` rows.
template <int Rows>
__device__ __forceinline__ void pad(Place place, float* vector, int units) {
  const int unit = units + worker_threads - 1 - place.thread;
  if (unit < round_up(units, stride_units(Rows))) gpu::as_float4(vector + 4 * unit) = {};
}

__device__ __forceinline__ void pause(int cycles) {
#if 1
  if (cycles == 0) return;
  for (const unsigned start = gpu::cycles(); gpu::cycles() - start < cycles;) {
  }
#endif
}

__device__ __forceinline__ bool ends(const Decode& job, Token token) {
  return token == job.stop || token == Step::not_finite;
}

}  // namespace indwell::llm::resident
