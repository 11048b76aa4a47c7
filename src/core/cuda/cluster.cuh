// Sends floats to the shared memory of the blocks of a Hopper cluster, from each other or in bulk from global
// memory. Elsewhere these compile to nothing, and nothing is launched that needs them.
#pragma once

#include "core/cuda/memory.cuh"
#include "core/cuda/sync.cuh"

namespace indwell::gpu {

/// Every thread of every block of the cluster calls it.
__device__ __forceinline__ void sync_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
#endif
}

/// Has the L2 cache keep `fraction` of the lines that are read, always the same ones, and drop the others
/// first.
struct Retention {
  __device__ explicit Retention([[maybe_unused]] float fraction) {
#if __CUDA_ARCH__ >= 900
    asm("createpolicy.fractional.L2::evict_normal.L2::evict_first.b64 %0, %1;"
        : "=l"(policy)
        : "f"(fraction));
#endif
  }

  unsigned long long policy = 0;
};

/// Lets this thread's bulk copies see the plain stores to global memory that it has synchronised with.
__device__ __forceinline__ void order_before_bulk_copies() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.global;" ::: "memory");
#endif
}

/// Counts the floats that arrive in a block, round by round. A receiver waits for one trip between blocks,
/// where a cluster barrier takes a fence and a round trip.
struct Mailbox {
  static constexpr int floats = 2;
  Shared state;  ///< `floats` long, and aligned to that

  /// One thread opens it, and the cluster synchronises before anything is sent. A round takes `calls` of
  /// `expect` and `signal`.
  __device__ void open([[maybe_unused]] int calls = 1) const {
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(state.address()), "r"(calls) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
  }

  /// One thread calls it each round. Floats may arrive before it does.
  __device__ void expect([[maybe_unused]] int count) const {
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(state.address()),
                 "r"(count * 4)
                 : "memory");
#endif
  }

  /// Writes `values` to block `rank`'s copy of `slot`, and counts them in that block's copy of this mailbox.
  __device__ void send([[maybe_unused]] int rank, [[maybe_unused]] Shared slot,
                       [[maybe_unused]] float4 values) const {
#if __CUDA_ARCH__ >= 900
    const auto remote = [rank](Shared local) {
      unsigned address = 0;
      asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(local.address()), "r"(rank));
      return address;
    };
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::
            "r"(remote(slot)),
        "f"(values.x), "f"(values.y), "f"(values.z), "f"(values.w), "r"(remote(state))
        : "memory");
#endif
  }

  /// Counts one call, and no floats, in this block.
  __device__ void signal() const {
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(state.address()) : "memory");
#endif
  }

  /// Counts several.
  __device__ void signal([[maybe_unused]] int calls) const {
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0], %1;" ::"r"(state.address()), "r"(calls)
                 : "memory");
#endif
  }

  /// Copies `count` floats, a multiple of 4, to `slot` in this block.
  __device__ void fetch([[maybe_unused]] Shared slot, [[maybe_unused]] const void* global,
                        [[maybe_unused]] int count) const {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
            slot.address()),
        "l"(global), "r"(4 * count), "r"(state.address())
        : "memory");
#endif
  }

  __device__ void fetch([[maybe_unused]] Shared slot, [[maybe_unused]] const void* global,
                        [[maybe_unused]] int count, [[maybe_unused]] Retention retention) const {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
        "[%3], %4;" ::"r"(slot.address()),
        "l"(global), "r"(4 * count), "r"(state.address()), "l"(retention.policy)
        : "memory");
#endif
  }

  /// Waits for a round to end. Rounds count from 0, and round -1 has always ended.
  __device__ void wait(int round) const {
    wait_until([&] { return ended(round); });
  }

  /// The same for a round that no other block has a part in, and that therefore needs no time limit. A kernel
  /// that can trap does not get the registers that it asks for in `take_registers`.
  __device__ void wait_in_block(int round) const {
    while (!ended(round)) {
    }
  }

  [[nodiscard]] __device__ bool ended([[maybe_unused]] int round) const {
    [[maybe_unused]] const unsigned address = state.address();
    unsigned done = 1;
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(address), "r"(round & 1)
        : "memory");
#endif
    return done != 0;
  }

  /// Unlike `ended`, this never puts the thread to sleep.
  [[nodiscard]] __device__ bool has_ended([[maybe_unused]] int round) const {
    [[maybe_unused]] const unsigned address = state.address();
    unsigned done = 1;
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(done)
        : "r"(address), "r"(round & 1)
        : "memory");
#endif
    return done != 0;
  }
};

}  // namespace indwell::gpu
