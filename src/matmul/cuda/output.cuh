// The last steps of every kernel: from sums to the result in global memory.
#pragma once

#include "core/cuda/memory.cuh"
#include "matmul/cuda/work.hpp"

namespace indwell::product {

/// A thread's share of a tile: its values start at (`row`, `col`), and lie `step` rows apart in a row-major
/// result and `step` columns apart in any other. Neighbouring threads then write neighbouring values.
struct Walk {
  int row, col;
  int step;  ///< a power of two
  bool downward;

  template <int Rows, int Cols, int Threads>
  __device__ static Walk of(const Output& c, unsigned thread) {
    static_assert(Threads % Rows == 0 && Threads % Cols == 0);
    if (c.row_major)
      return {static_cast<int>(thread / Cols), static_cast<int>(thread % Cols), Threads / Cols, true};
    return {static_cast<int>(thread % Rows), static_cast<int>(thread / Rows), Threads / Rows, false};
  }

  [[nodiscard]] __device__ Walk from(int top, int left) const {
    return {top + row, left + col, step, downward};
  }

  /// Sets each of `values` to `load(place)`, for its place in a row-major tile in shared memory.
  template <int Rows, int Cols, int Threads, int Pitch, int Count, class Load>
  __device__ __forceinline__ void read(gpu::Shared tile, float (&values)[Count], Load load) const {
    const auto every = [&](int apart) {
#pragma unroll
      for (int i = 0; i < Count; ++i) values[i] = load(tile + row * Pitch + col + i * apart);
    };
    downward ? every(Threads / Cols * Pitch) : every(Threads / Rows);
  }

  /// A bit for each of the first `Count` values whose row has its bit in `rows`.
  template <int Count>
  [[nodiscard]] __device__ unsigned among(std::uint64_t rows) const {
    unsigned bits = 0;
#pragma unroll 1
    for (int i = 0; i < Count; ++i)
      bits |= static_cast<unsigned>(rows >> (row + (downward ? i * step : 0)) & 1) << i;
    return bits;
  }

  /// A bit for each of the first 32 values that lies inside the result.
  [[nodiscard]] __device__ unsigned inside(const Output& c) const {
    if (row >= c.rows || col >= c.cols) return 0;
    const int last = ((downward ? c.rows - row : c.cols - col) - 1) >> (31 - __clz(step));
    return ~0U >> (31 - min(last, 31));
  }
};

/// Asks the L2 cache for what `write` will read of a tile. `Threads` threads call it.
template <int Rows, int Cols, int Threads>
__device__ __forceinline__ void prefetch(const Output& c, const Task& task, int thread) {
  const float* terms = c.beta != 0 ? c.data : c.finish.factors;
  if (terms == nullptr) return;
  constexpr int line = 32;
#pragma unroll 1
  for (int index = thread * line; index < Rows * Cols; index += Threads * line) {
    const int row = task.row + (c.row_major ? index / Cols : index % Rows);
    const int col = task.col + (c.row_major ? index % Cols : index / Rows);
    if (row < c.rows && col < c.cols) gpu::prefetch(terms + c.offset(task.output, row, col));
  }
}

/// Scales, finishes and stores those of `sums` that have their bit in `wanted`. Each step reads all that it
/// needs before anything is written, so that the loads overlap.
template <int Count>
__device__ __forceinline__ void write(const Output& c, int matrix, Walk walk, float (&sums)[Count],
                                      unsigned wanted = ~0U) {
  wanted &= walk.inside(c);
  const std::int64_t first = c.offset(matrix, walk.row, walk.col);
  const std::int64_t step = static_cast<unsigned>(walk.step) * (walk.downward ? c.row_stride : c.col_stride);
  const auto combine = [&](const float* terms, std::int64_t stride, auto how) {
#pragma unroll
    for (int i = 0; i < Count; ++i, terms += stride)
      sums[i] = how(sums[i], (wanted >> i & 1) != 0 ? *terms : 0);
  };
  const Finish& finish = c.finish;
  if (c.alpha != 1) {
#pragma unroll
    for (float& sum : sums) sum *= c.alpha;
  }
  if (c.beta != 0)
    combine(c.data + first, step, [&](float sum, float old) { return fmaf(c.beta, old, sum); });
  if (finish.biases != nullptr) {
    combine(finish.biases + (c.transposed ? walk.row : walk.col),
            walk.downward == c.transposed ? walk.step : 0,
            [&](float sum, float bias) { return finish.rectify && sum + bias < 0 ? 0 : sum + bias; });
  }
  if (finish.factors != nullptr) {
    combine(finish.factors + first, step, [&](float sum, float factor) {
      return sum * (finish.factors_are_gates ? select(factor > 0, 1, 0) : factor);
    });
  }
  const auto store = [&](unsigned which) {
    float* place = c.data + first;
#pragma unroll
    for (int i = 0; i < Count; ++i, place += step) {
      if ((which >> i & 1) != 0) *place = sums[i];
    }
  };
  constexpr unsigned all = ~0U >> (32 - Count);
  Count > 4 && __all_sync(__activemask(), (wanted & all) == all) ? store(all) : store(wanted);
}

}  // namespace indwell::product
