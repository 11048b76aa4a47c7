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
  static constexpr int floats = (2 * turns + 1) * Mailbox::floats;

  /// The threads below `turns` call it, and the block synchronises before any other call.
  __device__ void open() const {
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

  [[nodiscard]] __device__ Ticket ticket(unsigned chunk) const {
    return {filled(chunk).state.opaque(), round_of(chunk)};
  }
  /// One thread tells the filler that no more will be read.
  __device__ void close() const { closed().signal(); }

  __device__ static int round_of(unsigned chunk) { return static_cast<int>(chunk / turns); }
  [[nodiscard]] __device__ Mailbox filled(unsigned chunk) const {
    return {states + Mailbox::floats * static_cast<int>(chunk % turns)};
  }
  [[nodiscard]] __device__ Mailbox emptied(unsigned chunk) const {
    return {filled(chunk).state + turns * Mailbox::floats};
  }
  [[nodiscard]] __device__ Mailbox closed() const { return {states + 2 * turns * Mailbox::floats}; }

  Shared states;  ///< `floats` long, and aligned to 2
};

/// A burst of reads from every block at once would hold up all other traffic, the blocks' exchanges included,
/// by a microsecond. So this reads in small pieces, and unhurriedly while the ring is half full.
class RingFiller {
 public:
  static constexpr int best_piece = 4096;

  /// Pieces that lie `step` apart. All are multiples of 16 bytes.
  struct Source {
    const std::byte* first;
    int bytes, piece, step;
    Retention retention;
  };

  __device__ RingFiller(Ring ring, unsigned slots) : ring_(ring), slots_(slots) {}

  [[nodiscard]] __device__ unsigned next() const { return pushed_; }

  /// Copies the next chunk to its slot. Returns false if the ring has been closed.
  __device__ bool push(Shared slot, int readers, Source source) {
    // Before the first chunks, these are waits for round -1.
    while (!ring_.emptied(pushed_ - slots_).ended(Ring::round_of(pushed_ - slots_))) {
      if (ring_.closed().has_ended(0)) return false;
    }
    ring_.ticket(halfway()).receive();
    const Mailbox filled = ring_.filled(pushed_);
    ring_.emptied(pushed_).signal(32 * (Ring::most_readers - readers) + 1);
    filled.expect(source.bytes / 4);
#pragma unroll 1
    for (int left = source.bytes; left > 0;
         left -= source.piece, source.first += source.step, slot += source.piece / 4) {
      const int bytes = min(source.piece, left);
      while (cycles() - last_read_ < rest_) {
      }
      last_read_ = cycles();
      filled.fetch(slot, source.first, bytes / 4, source.retention);
      const bool half_full = !ring_.emptied(halfway()).has_ended(Ring::round_of(halfway()));
      rest_ = half_full ? bytes * unhurried_cycles_a_kilobyte >> 10 : 0;
    }
    ++pushed_;
    return true;
  }

  /// A block must not end with copies under way.
  __device__ void finish() {
    for (unsigned chunk = halfway(); chunk != pushed_; ++chunk) ring_.ticket(chunk).receive();
  }

 private:
  /// About a multiprocessor's share of an H100's memory bandwidth.
  static constexpr int unhurried_cycles_a_kilobyte = 80;

  [[nodiscard]] __device__ unsigned halfway() const { return pushed_ - slots_ / 2; }

  Ring ring_;
  unsigned slots_;
  unsigned pushed_ = 0;
  unsigned last_read_ = 0, rest_ = 0;  ///< when the last read was, and how long to rest after it
};

}  // namespace indwell::gpu
