// What both tensor-core kernels do around their instructions: add up each run's sums in ordinary float32, as
// tensor cores truncate; test the results; and write them.
#pragma once

#include "core/cuda/fragment.cuh"
#include "core/cuda/memory.cuh"
#include "matmul/cuda/output.cuh"
#include "matmul/cuda/packed.hpp"

namespace indwell::product {

/// A tile's share of one run, in shared memory. Offsets count floats.
template <int Cols, Precision Kind>
struct Stage {
  static constexpr int rows = PackedWork::tile_rows, planes = planes_of(Kind), line = Packed::run_bytes / 4;
  static constexpr bool scaled = Kind != Precision::bfloat16;
  static constexpr int loaded_floats = (rows + Cols) * (planes * line + (scaled ? 1 : 0));
  static constexpr int floats = round_up(loaded_floats, 8 * line);

  gpu::Shared start;

  [[nodiscard]] __device__ gpu::Shared a(int plane, int row = 0) const {
    return start + (plane * rows + row) * line;
  }
  [[nodiscard]] __device__ gpu::Shared b(int plane, int col = 0) const {
    return a(planes) + (plane * Cols + col) * line;
  }
  [[nodiscard]] __device__ gpu::Shared a_scales() const { return b(planes); }
  [[nodiscard]] __device__ gpu::Shared b_scales() const { return a_scales() + rows; }
};

/// A warp's 16 x `Cols` results. `at[4 * n + 2 * i + j]` is a thread's row `quad + 8 * i` and column
/// `8 * n + 2 * member + j`. The whole warp calls each method.
template <int Cols, Precision Kind>
class WarpSums {
  static constexpr int chunk = 32, pitch = chunk + 8;
  static constexpr bool scaled = Stage<Cols, Kind>::scaled;

 public:
  static constexpr int rows = 16, scratch_floats = rows * pitch;
  float at[Cols / 2] = {};

  /// Adds a run whose rows start at `row` of the stage. `four(n, sums)` gives the sums for `at[4 * n]` on.
  template <class Four>
  __device__ __forceinline__ void add(const Stage<Cols, Kind>& stage, int row, Four four) {
    const gpu::Shared mine = stage.a_scales() + row + gpu::quad();
    const float row_scales[] = {mine.load(), (mine + 8).load()};
#pragma unroll
    for (int i = 0; i < 2; ++i) widen(row_reach_[i], row_scales[i]);
#pragma unroll
    for (int i = 0; i < Cols / 32; ++i)
      widen(col_reach_[i], (stage.b_scales() + 32 * i + gpu::lane()).load());
#pragma unroll
    for (int n = 0; n < Cols / 8; ++n) {
      const float2 col_scales = (stage.b_scales() + 8 * n + 2 * gpu::member()).load2();
      float sums[4];
      four(n, sums);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float scale = abs(row_scales[i / 2]) * abs(i % 2 == 0 ? col_scales.x : col_scales.y);
        at[4 * n + i] = fmaf(sums[i], scale, at[4 * n + i]);
      }
    }
  }

  /// Writes the rows from `row` on that are beyond doubt, and records the others. Returns whether there
  /// are any. `scratch` is the warp's own.
  __device__ __forceinline__ bool finish(const PackedWork& job, const Task& task, int row,
                                         gpu::Shared scratch) const {
    const Output& c = job.work.c;
    if (row >= round_up(c.rows, Doubts::side)) return false;
    const unsigned doubted = doubted_rows();
    const int cell = task.col + gpu::lane() * Doubts::side;
    if (gpu::lane() < Cols / Doubts::side && cell < c.cols) {
      auto* quarters = reinterpret_cast<std::uint16_t*>(job.doubts.at(c, task.output, row, cell));
      quarters[row % Doubts::side / rows] = static_cast<std::uint16_t>(doubted);
    }

    const Walk walk = Walk::of<rows, chunk, 32>(c, gpu::lane());
    const unsigned wanted = doubted == 0 ? ~0U : walk.among<rows>(~doubted);
#pragma unroll 1
    for (int first = 0; first < min(Cols, c.cols - task.col); first += chunk) {
      // Registers have no run-time index, and one copy of what follows spares the instruction cache.
#pragma unroll
      for (int pair = 0; pair < Cols / 4; ++pair) {
        if (pair / 2 * 8 / chunk * chunk != first) continue;
        const int place = (gpu::quad() + pair % 2 * 8) * pitch + pair / 2 * 8 % chunk + 2 * gpu::member();
        (scratch + place).store(float2{at[2 * pair], at[2 * pair + 1]});
      }
      __syncwarp();
      float values[rows];
      walk.read<rows, chunk, 32, pitch>(scratch, values, [](gpu::Shared place) { return place.load(); });
      __syncwarp();
      write(c, task.output, walk.from(row, task.col + first), values, wanted);
    }
    return doubted != 0;
  }

 private:
  /// Keeps a line's largest scale, negated if any of its runs lost bits.
  __device__ static void widen(float& reach, float scale) {
    const unsigned signs = (__float_as_uint(reach) | __float_as_uint(scale)) & 0x80000000;
    reach = __uint_as_float(__float_as_uint(fmaxf(abs(reach), abs(scale))) | signs);
  }

  /// A bit for each row with a result that is not finite, or so small that lost bits could show in it.
  ///
  /// A value that lost bits is off by at most 2^-35 of its scale, and meets a partner of at most 2^15 of
  /// its. So in a result of 2^6 times both scales, it makes a quarter of a rounding error.
  [[nodiscard]] __device__ __forceinline__ unsigned doubted_rows() const {
    bool doubted[2] = {};
#pragma unroll
    for (int i = 0; i < Cols / 2; ++i) doubted[i / 2 % 2] |= !(abs(at[i]) < INFINITY);
    if constexpr (scaled) {
      float lowest = fminf(row_reach_[0], row_reach_[1]);
#pragma unroll
      for (const float reach : col_reach_) lowest = fminf(lowest, reach);
      if (__any_sync(gpu::whole_warp, lowest < 0)) {
#pragma unroll
        for (int i = 0; i < Cols / 2; ++i) {
          const int col = i / 4 * 8 + i % 2;
          const float across =
              __shfl_sync(gpu::whole_warp, col_reach_[col / 32], col % 32 + 2 * gpu::member());
          const float down = row_reach_[i / 2 % 2];
          doubted[i / 2 % 2] |= fminf(down, across) < 0 && abs(at[i]) < 64 * abs(down * across);
        }
      }
    }
    if (!__any_sync(gpu::whole_warp, doubted[0] || doubted[1])) return 0;
    const unsigned mine = ((doubted[0] ? 1U : 0) | (doubted[1] ? 1U << 8 : 0)) << gpu::quad();
    return gpu::reduce_lanes(mine, 32, [](unsigned a, unsigned b) { return a | b; });
  }

  float row_reach_[2] = {};
  float col_reach_[Cols / 32] = {};  ///< of columns `lane`, `lane + 32`, and so on
};

}  // namespace indwell::product
