// A queue in shared memory that one thread fills from global memory by bulk copies, far ahead of its readers.
// For Hopper.
#pragma once

#include <cstddef>

#include "core/cuda/cluster.cuh"

namespace indwell::gpu {

/// The state of a ring, in shared memory. Chunks count from 0 and take the slots in turn. Each is read by a
/// known number of warps, and a warp may wait for one that is up to half of `turns` past the last that has
/// arrived.
struct Ring {
  static constexpr int turns = 64, most_readers = 64;

  /// The threads below `turns` call it, and the block synchronises before any other call.
  __device__ void open() {
    filled(threadIdx.x).open();
    emptied(threadIdx.x).open(32 * most_readers + 1);
    if (threadIdx.x == 0) closed().open();
  }

  /// What a reader needs of one chunk, worked out beforehand.
  struct Ticket {
    __device__ void receive() const { Mailbox{state}.wait_in_block(round); }
    /// Every thread of each reader calls it.
    __device__ void release() const { Mailbox{state + turns * Mailbox::floats}.signal(); }

    Shared state;
    int round = 0;
  };

  __device__ Ticket ticket(unsigned chunk) { return {filled(chunk).state.opaque(), round_of(chunk)}; }
  /// One thread tells the filler that no more will be read.
  __device__ void close() { closed().signal(); }

  __device__ static int round_of(unsigned chunk) { return static_cast<int>(chunk / turns); }
  __device__ Mailbox filled(unsigned chunk) { return {Shared(&states[chunk % turns])}; }
  __device__ Mailbox emptied(unsigned chunk) { return {Shared(&states[turns + chunk % turns])}; }
  __device__ Mailbox closed() { return {Shared(&states[2 * turns])}; }

  unsigned long long states[2 * turns + 1];
};

/// A burst of reads from every block at once would hold up all other traffic, the blocks' exchanges included,
/// by a microsecond. So this reads in small pieces, and unhurriedly while the ring is half full.
class RingFiller {
 public:
  __device__ RingFiller(Ring& ring, unsigned slots, Retention retention)
      : ring_(ring), slots_(slots), retention_(retention) {}

  [[nodiscard]] __device__ unsigned next() const { return pushed_; }

  /// Copies the next chunk to its slot. `bytes` is a multiple of 16. Returns false if the ring has been
  /// closed.
  __device__ bool push(Shared slot, const std::byte* source, int bytes, int readers) {
    // Before the first chunks, these are waits for round -1.
    while (!ring_.emptied(pushed_ - slots_).ended(Ring::round_of(pushed_ - slots_))) {
      if (ring_.closed().has_ended(0)) return false;
    }
    ring_.ticket(halfway()).receive();
    const Mailbox filled = ring_.filled(pushed_);
    ring_.emptied(pushed_).signal(32 * (Ring::most_readers - readers) + 1);
    filled.expect(bytes / 4);
#pragma unroll 1
    for (int done = 0; done < bytes; done += piece_bytes) {
      const int some = min(piece_bytes, bytes - done);
      pace(some, [&] { filled.fetch(slot + done / 4, source + done, some / 4, retention_); });
    }
    ++pushed_;
    return true;
  }

  /// Brings a piece only as far as the L2 cache.
  __device__ void prefetch(const void* source, int bytes) {
    pace(bytes, [&] { prefetch_in_bulk(source, bytes); });
  }

  /// A block must not end with copies under way.
  __device__ void finish() {
    for (unsigned chunk = halfway(); chunk != pushed_; ++chunk) ring_.ticket(chunk).receive();
  }
  int unhurried_cycles_a_kilobyte = 0;

 private:
  static constexpr int piece_bytes = 4096;

  [[nodiscard]] __device__ unsigned halfway() const { return pushed_ - slots_ / 2; }

  template <class Read>
  __device__ void pace(int bytes, Read read) {
    while (cycles() - last_ < rest_) {
    }
    last_ = cycles();
    read();
    const bool half_full = !ring_.emptied(halfway()).has_ended(Ring::round_of(halfway()));
    rest_ = half_full ? bytes * unhurried_cycles_a_kilobyte >> 10 : 0;
  }

  Ring& ring_;
  unsigned slots_;
  Retention retention_;
  unsigned pushed_ = 0;
  unsigned last_ = 0, rest_ = 0;  ///< when the last read was, and how long to rest after it
};

}  // namespace indwell::gpu
