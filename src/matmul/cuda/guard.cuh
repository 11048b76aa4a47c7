// Decides which results of the tensor cores are as good as SGEMM's (see `Care`).
#pragma once

#include "core/cuda/fragment.cuh"
#include "core/cuda/memory.cuh"
#include "matmul/cuda/packed.hpp"

namespace indwell::product {

/// The sum of the notes on a line's runs.
class LineRecord {
 public:
  __device__ void add(float note) {
    const unsigned bits = __float_as_uint(note),
                   is_long = (__float_as_uint(reach_) | bits) & Note::has_long_values;
    reach_ = __uint_as_float(__float_as_uint(fmaxf(abs(reach_), abs(note))) | is_long);
    large_values_ += bits / Note::large_value % 256;
    lossy_values_ += bits / Note::lossy_value % 256;
  }

  [[nodiscard]] __device__ bool has_long_values() const { return reach_ < 0; }
  /// About the largest scale.
  [[nodiscard]] __device__ float reach() const { return abs(reach_); }

  /// A line of zeros gives exact results, so it passes for a dense one.
  [[nodiscard]] __device__ float density(float depth) const {
    return reach_ == 0 ? INFINITY : static_cast<float>(large_values_) / depth;
  }

  /// Times the other line's reach, the least result in which this line's lost bits do not show.
  ///
  /// A lossy value is off by at most 2^-36 of its scale, and meets a partner of at most 2^15 of its. So all
  /// of them make one rounding error at most or, if they are many, a quarter of SGEMM's usual sqrt(depth).
  [[nodiscard]] __device__ float floor(float depth) const {
    return reach() * fminf(8 * static_cast<float>(lossy_values_), 32 * sqrtf(depth));
  }

 private:
  float reach_ = 0;
  unsigned large_values_ = 0, lossy_values_ = 0;
};

/// Watches a warp's 16 rows and `Cols` columns. The whole warp calls each method.
template <int Cols>
class Guard {
 public:
  /// `row_notes` starts at the warp's first row.
  __device__ __forceinline__ void add(gpu::Shared row_notes, gpu::Shared b_scales) {
    row_.add((row_notes + gpu::quad() + gpu::member() % 2 * 8).load());
#pragma unroll
    for (int i = 0; i < Cols / 32; ++i)
      cols_[i].add((b_scales + Packed::note_at(32 * i) + gpu::lane()).load());
  }

  /// Marks those of a thread's two rows in which a sum may have fewer than `least_terms`.
  __device__ __forceinline__ void doubt_few_terms(int depth, int least_terms, bool (&doubted)[2]) const {
    // A split can be too short for any line in it to be dense.
    const auto length = static_cast<float>(max(depth, 32));
    float sparsest = INFINITY;
    bool long_cols = false;
#pragma unroll
    for (const LineRecord& col : cols_) {
      sparsest = fminf(sparsest, col.density(length));
      long_cols |= col.has_long_values();
    }
    sparsest = gpu::reduce_lanes(sparsest, 32, [](float a, float b) { return fminf(a, b); });
    // A few products of short values, such as a graph's ones, are exact.
    const bool inexact = __any_sync(gpu::whole_warp, long_cols) || row_.has_long_values();
    const bool few =
        inexact && row_.density(length) * sparsest < fminf(static_cast<float>(least_terms) / length, 0.2F);
    doubted[0] |= few && gpu::member() % 2 == 0;
    doubted[1] |= few && gpu::member() % 2 == 1;
  }

  /// Marks those in which lost bits may show. `sums` are laid out as in `WarpSums`.
  __device__ __forceinline__ void doubt_lost_bits(int depth, const float (&sums)[Cols / 2],
                                                  bool (&doubted)[2]) const {
    const float row_floor = row_.floor(static_cast<float>(depth));
    float floors[Cols / 32], highest = row_floor;
#pragma unroll
    for (int i = 0; i < Cols / 32; ++i)
      highest = fmaxf(highest, floors[i] = cols_[i].floor(static_cast<float>(depth)));
    if (!__any_sync(gpu::whole_warp, highest > 0)) return;
    const auto both_rows = [](float mine) {
      return float2{__shfl_sync(gpu::whole_warp, mine, 0, 4), __shfl_sync(gpu::whole_warp, mine, 1, 4)};
    };
    const float2 row_floors = both_rows(row_floor), row_reaches = both_rows(row_.reach());
#pragma unroll
    for (int i = 0; i < Cols / 4; ++i) {
      const int col = i / 2 * 8 + i % 2, holder = col % 32 + 2 * gpu::member(), upper = i / 2 * 4 + i % 2;
      const float reach = __shfl_sync(gpu::whole_warp, cols_[col / 32].reach(), holder);
      const float floor = __shfl_sync(gpu::whole_warp, floors[col / 32], holder);
      doubted[0] |= abs(sums[upper]) < row_floors.x * reach + row_reaches.x * floor;
      doubted[1] |= abs(sums[upper + 2]) < row_floors.y * reach + row_reaches.y * floor;
    }
  }

 private:
  LineRecord row_;              ///< row `quad` in a quad's even members, and `quad + 8` in its odd ones
  LineRecord cols_[Cols / 32];  ///< columns `lane`, `lane + 32`, and so on
};

}  // namespace indwell::product
