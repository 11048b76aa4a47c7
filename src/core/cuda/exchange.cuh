// Passes values between the blocks of a cooperative launch through the L2 cache, with no barrier and no
// fence.
//
// A word's lowest bit says whether it is from an odd or an even round, so a reader polls the values
// themselves. Words start as zero, and rounds count from 1. Each reader of a word must read it in every
// round, and the next round's value must depend on what those readers then send.
#pragma once

#include "core/cuda/sync.cuh"

namespace indwell::gpu {

/// The value as it will arrive.
__device__ __forceinline__ float as_posted(float value) {
  return __uint_as_float(__float_as_uint(value) & ~1U);
}

__device__ __forceinline__ void write_word(unsigned* word, unsigned bits) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(word), "r"(bits) : "memory");
}

__device__ __forceinline__ void post(unsigned* word, unsigned bits, int round) {
  write_word(word, (bits & ~1U) | (round & 1));
}

__device__ __forceinline__ void post(unsigned* word, float value, int round) {
  post(word, __float_as_uint(value), round);
}

__device__ __forceinline__ void post(unsigned* words, float2 values, int round) {
  const auto tagged = [round](float value) { return (__float_as_uint(value) & ~1U) | (round & 1); };
  asm volatile("st.relaxed.gpu.global.v2.u32 [%0], {%1, %2};" ::"l"(words), "r"(tagged(values.x)),
               "r"(tagged(values.y))
               : "memory");
}

/// One look at 1, 2 or 4 aligned words.
template <int Count>
struct Words {
  Words() = default;
  __device__ explicit Words(const void* place) {
    if constexpr (Count == 4) {
      asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(bits[0]), "=r"(bits[1]), "=r"(bits[2]), "=r"(bits[3])
                   : "l"(place)
                   : "memory");
    } else if constexpr (Count == 2) {
      asm volatile("ld.relaxed.gpu.global.v2.u32 {%0, %1}, [%2];"
                   : "=r"(bits[0]), "=r"(bits[1])
                   : "l"(place)
                   : "memory");
    } else {
      asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(bits[0]) : "l"(place) : "memory");
    }
  }

  /// Has its lowest bit set if any word is from another round.
  [[nodiscard]] __device__ unsigned strays(int round) const {
    unsigned any = 0;
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      // The bits in which three words do not all agree. Left to itself, the compiler tests each word alone.
      unsigned some = 0;
      asm("lop3.b32 %0, %1, %2, %3, 0x7e;"
          : "=r"(some)
          : "r"(bits[i]), "r"(bits[(i + 1) % Count]), "r"(round));
      any |= some;
    }
    return any;
  }

  __device__ float operator[](int index) const { return as_posted(__uint_as_float(bits[index])); }

  unsigned bits[Count];
};

/// A look at words that are still being written holds up their writers, so a reader first gives them some
/// cycles.
__device__ __forceinline__ void hold_back(unsigned duration) {
  const unsigned start = cycles();
  while (cycles() - start < duration) {
  }
}

/// `wait_until`, in fewer instructions, for a test that reads global memory. That makes the turns a clock.
template <class Ready>
__device__ __forceinline__ void poll(Ready ready) {
  int patience = 1 << 27;
#pragma unroll 1
  while (!ready()) {
    if (--patience == 0) __trap();
  }
}

template <int Count>
__device__ __forceinline__ Words<Count> collect(const unsigned* place, int round) {
  Words<Count> words;
  poll([&] {
    words = Words<Count>(place);
    return (words.strays(round) & 1) == 0;
  });
  return words;
}

/// Sixteen words that arrive with all their bits. They go as four 128-bit accesses, which do not tear, and
/// the lowest bit of each travels in a seventeenth word. That takes `vectors` places, `stride` words apart.
struct Parcel {
  static constexpr int size = 16, vectors = size / 4 + 1;

  __device__ void post(unsigned* place, int stride, int round) const {
    unsigned lowest = 0;
#pragma unroll
    for (int i = 0; i < size; i += 4, place += stride) {
      lowest = __funnelshift_r(lowest, bits[i], 1);
      asm volatile(
          "{ .reg .b64 a, b; .reg .b128 v; mov.b64 a, {%1, %2}; mov.b64 b, {%3, %4}; mov.b128 v, {a, b}; "
          "st.relaxed.gpu.global.b128 [%0], v; }" ::"l"(place),
          "r"((bits[i] & ~1U) | (round & 1)), "r"(bits[i + 1]), "r"(bits[i + 2]), "r"(bits[i + 3])
          : "memory");
    }
    gpu::post(place, lowest, round);
  }

  /// The `lanes` that call it wait together, or they would go on one by one.
  __device__ static Parcel collect(const unsigned* place, int stride, int round, unsigned lanes) {
    Parcel parcel;
    unsigned* words = parcel.bits;
    unsigned lowest = 0;
    poll([&] {
      Words<4> firsts;
#pragma unroll
      for (int i = 0; i < size; i += 4) {
        asm volatile(
            "{ .reg .b64 a, b; .reg .b128 v; ld.relaxed.gpu.global.b128 v, [%4]; mov.b128 {a, b}, v; "
            "mov.b64 {%0, %1}, a; mov.b64 {%2, %3}, b; }"
            : "=r"(words[i]), "=r"(words[i + 1]), "=r"(words[i + 2]), "=r"(words[i + 3])
            : "l"(place + i / 4 * stride)
            : "memory");
        firsts.bits[i / 4] = words[i];
      }
      lowest = Words<1>(place + size / 4 * stride).bits[0];
      // Every test starts from the last load, or the compiler would wait for some before it asks for others.
      return __all_sync(lanes, ((firsts.strays(static_cast<int>(lowest)) | (lowest ^ round)) & 1) == 0) != 0;
    });
#pragma unroll
    for (int i = 0; i < size; i += 4) words[i] = (words[i] & ~1U) | (lowest >> (32 - (size - i) / 4) & 1);
    return parcel;
  }

  unsigned bits[size];
};

__device__ __forceinline__ void add_to_counter(unsigned long long* place, unsigned long long term) {
  asm volatile("red.relaxed.gpu.global.add.u64 [%0], %1;" ::"l"(place), "l"(term) : "memory");
}

/// One look at two aligned counters that other blocks add to.
__device__ __forceinline__ ulonglong2 read_counters(const unsigned long long* place) {
  ulonglong2 pair;
  asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(pair.x), "=l"(pair.y)
               : "l"(place)
               : "memory");
  return pair;
}

}  // namespace indwell::gpu
