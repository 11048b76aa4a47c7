// Barriers for part of a block, and for a whole grid.
#pragma once

namespace indwell::gpu {

/// `threadIdx.x`, in a way that the compiler does not move out of loops.
__device__ __forceinline__ int fresh_thread_index() {
  int index = 0;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

/// This multiprocessor's clock.
__device__ __forceinline__ unsigned cycles() {
  unsigned now = 0;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(now));
  return now;
}

__device__ __forceinline__ void read_cycles_if(bool wanted, unsigned& now) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mov.u32 %0, %%clock; }"
               : "+r"(now)
               : "r"(static_cast<unsigned>(wanted)));
}

/// A warp runs on past a barrier until it touches memory. This holds it there, by a load from shared
/// `address`.
__device__ __forceinline__ void obey_barrier(unsigned address) {
  asm volatile("{ .reg .b32 v; ld.volatile.shared.b32 v, [%0]; }" ::"r"(address));
}

/// `__syncwarp`, which also orders `Shared`'s accesses with those through pointers.
__device__ __forceinline__ void sync_warp() { asm volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }

/// A clock that all multiprocessors share.
__device__ __forceinline__ unsigned nanoseconds() {
  unsigned now = 0;
  asm volatile("mov.u32 %0, %%globaltimer_lo;" : "=r"(now));
  return now;
}

/// A kernel that is launched `early` calls this in every thread, before it touches global memory.
__device__ __forceinline__ void await_predecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Once every block has called this or ended, the next kernel may start, if it is launched `early`.
__device__ __forceinline__ void release_successor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Both of these, for a kernel that has nothing to gain by releasing later.
__device__ __forceinline__ void take_turn() {
  await_predecessor();
  release_successor();
}

/// Spins until `ready()`. A wait that cannot end traps after some twenty seconds, which the host sees as an
/// error.
template <class Ready>
__device__ __forceinline__ void wait_until(Ready ready) {
  if (ready()) return;
  constexpr long long patience = 40'000'000'000;
  const long long start = clock64();
  while (!ready()) {
    if (clock64() - start > patience) __trap();
  }
}

/// A `Team` whose number and size are known only at run time.
__device__ __forceinline__ void sync_threads(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// `Threads` threads of a block, in whole warps, that synchronise without the others. `Id` is from 1 to 15.
template <int Id, int Threads>
struct Team {
  static_assert(Threads % 32 == 0, "a team is made of whole warps");
  static constexpr int threads = Threads;
  static constexpr int warps = Threads / 32;

  __device__ static void sync() { asm volatile("bar.sync %0, %1;" ::"n"(Id), "n"(Threads) : "memory"); }

  /// Counts this warp in, and goes on without waiting.
  __device__ static void arrive() { asm volatile("bar.arrive %0, %1;" ::"n"(Id), "n"(Threads) : "memory"); }

  /// Also tells whether any of them passed true.
  __device__ static bool sync_or(bool mine) {
    unsigned any = 0;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, %3, p; selp.u32 %0, 1, 0, p; }"
                 : "=r"(any)
                 : "r"(static_cast<unsigned>(mine)), "n"(Id), "n"(Threads)
                 : "memory");
    return any != 0;
  }
};

/// A barrier for the team that holds thread 0 in each block of a cooperative launch or of one cluster. Unlike
/// `grid.sync()`, it lets a block's other warps work on. The counter starts each launch at zero.
template <class Members>
class GridBarrier {
 public:
  __device__ explicit GridBarrier(unsigned* counter) : counter_(counter) {}

  __device__ void sync() {
    Members::sync();
    if (gridDim.x == 1) return;
    goal_ += gridDim.x;
    if (threadIdx.x == 0) {
      asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter_) : "memory");
      wait_until([&] { return static_cast<int>(arrivals() - goal_) >= 0; });
    }
    Members::sync();
  }

 private:
  [[nodiscard]] __device__ unsigned arrivals() const {
    unsigned count = 0;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter_) : "memory");
    return count;
  }

  unsigned* counter_;
  unsigned goal_ = 0;
};

}  // namespace indwell::gpu
