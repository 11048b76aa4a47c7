// What both tensor-core kernels do around their instructions: add up each run's sums in ordinary float32, as
// tensor cores truncate; test the results; and write them.
#pragma once

#include "core/cuda/fragment.cuh"
#include "core/cuda/memory.cuh"
#include "matmul/cuda/guard.cuh"
#include "matmul/cuda/output.cuh"
#include "matmul/cuda/packed.hpp"

namespace indwell::product {

/// A tile's share of one run, in shared memory. Offsets count floats.
template <int Cols, Precision Kind>
struct Stage {
  static constexpr int rows = PackedWork::tile_rows, planes = planes_of(Kind), line = Packed::run_bytes / 4;
  static constexpr bool scaled = Kind != Precision::bfloat16;
  static constexpr int loaded_floats = (rows + Cols) * (planes * line + (scaled ? 2 : 0));
  static constexpr int floats = round_up(loaded_floats, 8 * line);

  gpu::Shared start;

  [[nodiscard]] __device__ gpu::Shared a(int plane, int row = 0) const {
    return start + (plane * rows + row) * line;
  }
  [[nodiscard]] __device__ gpu::Shared b(int plane, int col = 0) const {
    return a(planes) + (plane * Cols + col) * line;
  }
  [[nodiscard]] __device__ gpu::Shared a_scales() const { return b(planes); }
  [[nodiscard]] __device__ gpu::Shared b_scales() const { return a_scales() + 2 * rows; }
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

  /// Reads what it can of a run, whose rows start at `row` of the stage, before its sums are there.
  __device__ __forceinline__ void expect(const Stage<Cols, Kind>& stage, int row) {
    const gpu::Shared first = stage.a_scales() + Packed::scale_at(row);
    row_scales_[0] = (first + gpu::quad()).load();
    row_scales_[1] = (first + gpu::quad() + 8).load();
    guard_.add(first + Packed::note_at(0), stage.b_scales());
  }

  /// Adds that run. `four(n, sums)` gives the sums for `at[4 * n]` on.
  template <class Four>
  __device__ __forceinline__ void add(const Stage<Cols, Kind>& stage, Four four) {
#pragma unroll
    for (int n = 0; n < Cols / 8; ++n) {
      const float2 col_scales = (stage.b_scales() + Packed::scale_at(8 * n) + 2 * gpu::member()).load2();
      float sums[4];
      four(n, sums);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float scale = row_scales_[i / 2] * (i % 2 == 0 ? col_scales.x : col_scales.y);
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
    const unsigned doubted = doubted_rows(task.depth, job.least_terms);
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
  /// A bit for each row.
  [[nodiscard]] __device__ __forceinline__ unsigned doubted_rows(int depth, int least_terms) const {
    bool doubted[2] = {};
#pragma unroll
    for (int i = 0; i < Cols / 2; ++i) doubted[i / 2 % 2] |= !(abs(at[i]) < INFINITY);
    if constexpr (scaled) {
      guard_.doubt_few_terms(depth, least_terms, doubted);
      guard_.doubt_lost_bits(depth, at, doubted);
    }
    if (!__any_sync(gpu::whole_warp, doubted[0] || doubted[1])) return 0;
    const unsigned mine = ((doubted[0] ? 1U : 0) | (doubted[1] ? 1U << 8 : 0)) << gpu::quad();
    return gpu::reduce_lanes(mine, 32, [](unsigned a, unsigned b) { return a | b; });
  }

  float row_scales_[2] = {};
  Guard<Cols> guard_;
};

}  // namespace indwell::product
