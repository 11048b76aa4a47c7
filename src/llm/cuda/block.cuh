// What the warps of a decode block share.
#pragma once

#include "core/cuda/exchange.cuh"
#include "core/cuda/memory.cuh"
#include "core/cuda/reduce.cuh"
#include "core/cuda/ring.cuh"
#include "core/cuda/target.cuh"
#include "llm/cuda/decode.hpp"
#include "llm/engine.hpp"

namespace indwell::llm::resident {

using Workers = gpu::Team<1, worker_threads>;

// The courier arrives at these, and the workers wait.
using Briefed = gpu::Team<2, worker_threads + 32>;  ///< it has left a query, or all blocks' summary
using Joined = gpu::Team<3, worker_threads + 32>;   ///< it has read their blends

/// The other way round. On Hopper it is a mailbox, since compute-sanitizer takes a barrier at which several
/// warps arrive without waiting for a race.
template <int Id>
struct Handover {
  __device__ void open() const { mailbox.open(worker_threads); }
  __device__ void give() const { gpu::has_mailboxes ? mailbox.signal() : Barrier::arrive(); }
  /// Rounds count from 0.
  __device__ void take(int round) const {
    gpu::has_mailboxes ? mailbox.wait_in_block(round) : Barrier::sync();
  }

  using Barrier = gpu::Team<Id, worker_threads + 32>;
  gpu::Mailbox mailbox;
};

__device__ __forceinline__ int block() { return static_cast<int>(blockIdx.x); }
__device__ __forceinline__ int blocks() { return static_cast<int>(gridDim.x); }

/// A block's run of one stage's tasks. It is never empty.
struct alignas(8) Share {
  int first, count;
};

/// A run of a block's tasks in global memory.
struct Tasks {
  const std::byte* first;
  int count, bytes, step;
};

__device__ __forceinline__ Tasks rows_of(const Decode& job, int stage, int layer, Share share) {
  const Rows& rows = job.model.stages[stage];
  const int bytes = task_rows(stage) * rows.row_bytes;
  return {rows.row(layer, task_rows(stage) * share.first), share.count, bytes, bytes};
}

/// The pages before `position` that are dealt to one of the heads' splits.
__device__ __forceinline__ Tasks cached_pages(const Decode& job, int index, int layer, int position) {
  const Model& model = job.model;
  const int split = index & (job.splits() - 1), bytes = page_values * value_bytes(model.cache_type);
  const int pages = static_cast<int>(ceil_div<unsigned>(position * model.padded_head, page_values / 2));
  return {job.cache.pages_of(model, layer, model.kv_head_of(index >> job.split_shift)) + split * bytes,
          (pages + job.splits() - 1 - split) >> job.split_shift, bytes, bytes << job.split_shift};
}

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

/// A profile's cycles so far, and when its clocks were last read.
struct Laps {
  unsigned cycles[operation_count], cycle, nanosecond;
};

/// What a block keeps in shared memory, besides vectors and weights.
struct alignas(128) Board {
  float squares[worker_threads / 4];  ///< parts of the sum of squares of a norm's input
  float query[most_head_size];
  float2 blend_totals[worker_warps];
  Summary summaries[worker_warps], summary;
  Share shares[stage_count];
  Token token;
  int idle;  ///< never written
  Laps laps;
  unsigned long long worked, sampled;
};
static_assert(sizeof(Board) == 4 * board_floats && gpu::Ring::floats <= ring_state_floats);

/// A thread's place in its block.
struct Place {
  /// The same, but new to the compiler. What it knows to be constant, it works out before the first token,
  /// and then has no registers for.
  [[nodiscard]] __device__ Place fresh() const { return {start.opaque(), gpu::opaque(thread)}; }

  [[nodiscard]] __device__ int warp() const { return static_cast<int>(static_cast<unsigned>(thread) / 32); }
  [[nodiscard]] __device__ int lane() const { return thread & 31; }

  [[nodiscard]] __device__ Board& board() const { return *start.pointer<Board>(); }
  [[nodiscard]] __device__ gpu::Shared squares() const { return start.plus_bytes(offsetof(Board, squares)); }
  [[nodiscard]] __device__ gpu::Shared query() const { return start.plus_bytes(offsetof(Board, query)); }
  [[nodiscard]] __device__ gpu::Shared blend_totals(int warp) const {
    return start.plus_bytes(offsetof(Board, blend_totals)) + 2 * warp;
  }
  /// The workers have left their blends, or their summaries.
  [[nodiscard]] __device__ Handover<4> worked() const {
    return {{start.plus_bytes(offsetof(Board, worked))}};
  }
  /// They have left the token.
  [[nodiscard]] __device__ Handover<5> sampled() const {
    return {{start.plus_bytes(offsetof(Board, sampled))}};
  }
  [[nodiscard]] __device__ gpu::Ring ring() const { return {start + -ring_state_floats}; }
  /// The input of a normed product. Attention works here too, while it is free.
  [[nodiscard]] __device__ gpu::Shared normed() const { return start + board_floats; }
  /// The input of a product that adds to the residual; or the block's logits.
  [[nodiscard]] __device__ gpu::Shared unnormed(const Plan& plan) const { return start + plan.unnormed; }
  [[nodiscard]] __device__ gpu::Shared residuals(const Plan& plan) const { return start + plan.residuals; }

  gpu::Shared start;  ///< of the board
  int thread;
};

/// The last workers fill a vector with zeros, up to a whole stride of tasks of `Rows` rows.
template <int Rows>
__device__ __forceinline__ void pad(Place place, gpu::Shared vector, int units) {
  const int unit = units + worker_threads - 1 - place.thread;
  if (unit < round_up(units, stride_units(Rows))) (vector + 4 * unit).store(float4{});
}

__device__ __forceinline__ bool ends(const Decode& job, Token token) {
  return token == job.stop || token == Step::not_finite;
}

}  // namespace indwell::llm::resident
