// A worker's part of the direct kernel's tile: how it multiplies slabs, and how it hands in its sums.
#pragma once

#include <utility>

#include "core/cuda/fragment.cuh"
#include "matmul/cuda/slab.cuh"
#include "matmul/cuda/tiles.hpp"

namespace indwell::product {

/// The `slices` workers that have the same part take turns along the depth. In the end they leave `shares`
/// tiles in shared memory, which add up to the result.
template <int Index>
struct PartLayout {
  static constexpr TileShape shape = tile_shapes[Index];
  static constexpr int down = shape.rows / shape.part_rows, across = shape.cols / shape.part_cols;
  static constexpr int slices =
      TileShape::threads / (shape.worker == Worker::warp ? 32 : 1) / (down * across);
  static constexpr int shares = std::min(slices, TileShape::threads / 32);
  static constexpr int share_pitch = padded_pitch(shape.cols), share_floats = shape.rows * share_pitch;
};

template <int Index>
class ThreadPart {
  using Layout = PartLayout<Index>;
  static constexpr int rows = Layout::shape.part_rows, cols = Layout::shape.part_cols,
                       slab = Layout::shape.slab;
  static constexpr int down = Layout::down, across = Layout::across, slices = Layout::slices;
  /// A thread's rows come in runs that one load brings.
  static constexpr int run = std::min(rows, 4);
  /// Sums restart after this many terms, which keeps the rounding error of a long product small.
  static constexpr int most_terms = 32;
  /// Where four lanes form a square, a load of four floats each takes two cycles and not four.
  static constexpr bool squares = down > 1 && across > 1;

 public:
  using SlabA = TurnedSlab<Layout::shape.rows, slab>;
  using SlabB = TurnedSlab<Layout::shape.cols, slab>;

  __device__ ThreadPart(const Work& /*work*/, gpu::Shared a_slab, gpu::Shared b_slab)
      : a_((a_slab + SlabA::at(false, row(), slice())).pinned()),
        b_((b_slab + SlabB::at(false, col(), slice())).pinned()) {}

  /// Adds the slabs that lie `stage` floats after the first, and start at `k` of `depth`.
  __device__ __forceinline__ void add(const Work& /*work*/, int stage, int k, int depth) {
#pragma unroll
    for (int offset = 0; offset < slab; offset += slices) {
      if (offset % (8 * slices) == 0 && offset > 0 && k + offset >= depth) break;
      float a[rows], b[cols];
#pragma unroll
      for (int i = 0; i < rows; i += run)
        (a_ + stage + SlabA::at(false, i * down, offset)).template load<run>(a + i);
      (b_ + stage + SlabB::at(false, 0, offset)).template load<cols>(b);
      for_each_sum([&](int i, int j) { recent_[i][j] = fmaf(a[i], b[j], recent_[i][j]); });
    }
    if ((k + slab) % (most_terms * slices) == 0 || k + slab >= depth) {
      for_each_sum([&](int i, int j) { sums_[i][j] += std::exchange(recent_[i][j], 0.0F); });
    }
  }

  __device__ __forceinline__ void hand_in(gpu::Shared shares) {
#pragma unroll
    for (int distance = down * across; distance < 32; distance *= 2) {
      for_each_sum([&](int i, int j) { sums_[i][j] += gpu::from_partner(sums_[i][j], distance); });
    }
    constexpr int in_warp = slices / Layout::shares;
    if (slice() % in_warp != 0) return;
    const gpu::Shared mine = shares + slice() / in_warp * Layout::share_floats + col();
#pragma unroll
    for (int i = 0; i < rows; ++i) (mine + row(i) * Layout::share_pitch).store(sums_[i]);
  }

 private:
  template <class Visit>
  __device__ __forceinline__ static void for_each_sum(Visit visit) {
#pragma unroll
    for (int i = 0; i < rows * cols; ++i) visit(i / cols, i % cols);
  }

  __device__ static int slice() { return static_cast<int>(threadIdx.x / (down * across)); }
  __device__ static int row(int i = 0) {
    const unsigned place =
        squares ? threadIdx.x / 2 % 2 + threadIdx.x / (2 * across) * 2 : threadIdx.x / across;
    return static_cast<int>(place % down * run) + i / run * run * down + i % run;
  }
  __device__ static int col() {
    return static_cast<int>((squares ? threadIdx.x % 2 + threadIdx.x / 4 * 2 : threadIdx.x) % across * cols);
  }

  gpu::Shared a_, b_;
  float sums_[rows][cols] = {}, recent_[rows][cols] = {};
};

/// A quad has neighbouring rows and neighbouring columns of each slab, and its members two depths each.
template <int Index>
class WarpPart {
  using Layout = PartLayout<Index>;
  static constexpr int rows = Layout::shape.part_rows / 8, cols = Layout::shape.part_cols / 8;

 public:
  using SlabA = StraightSlab<Layout::shape.rows, Layout::shape.slab, rows>;
  using SlabB = StraightSlab<Layout::shape.cols, Layout::shape.slab, cols>;

  __device__ WarpPart(const Work& work, gpu::Shared a_slab, gpu::Shared b_slab)
      : a_((a_slab + SlabA::at(work.a.along_depth, row() + rows * gpu::quad(), first_depth())).pinned()),
        b_((b_slab + SlabB::at(work.b.along_depth, col() + cols * gpu::quad(), first_depth())).pinned()) {}

  __device__ __forceinline__ void add(const Work& work, int stage, int k, int depth) {
    if (work.a.along_depth) {
      work.b.along_depth ? add<true, true>(stage, depth - k) : add<true, false>(stage, depth - k);
    } else {
      work.b.along_depth ? add<false, true>(stage, depth - k) : add<false, false>(stage, depth - k);
    }
  }

  __device__ __forceinline__ void hand_in(gpu::Shared shares) const {
    const gpu::Shared mine = shares + slice() * Layout::share_floats +
                             (row() + rows * gpu::quad()) * Layout::share_pitch + col() +
                             2 * cols * gpu::member();
#pragma unroll
    for (int i = 0; i < 2 * rows; ++i) {
      float run[cols];
#pragma unroll
      for (int j = 0; j < cols; ++j) run[j] = static_cast<float>(sums_[i / 4][j][i % 4]);
      (mine + i / 2 * Layout::share_pitch + i % 2 * cols).store(run);
    }
  }

 private:
  template <bool AAlongDepth, bool BAlongDepth>
  __device__ __forceinline__ void add(int stage, int depth_left) {
#pragma unroll
    for (int offset = 0; offset < Layout::shape.slab; offset += 8 * Layout::slices) {
      // The test also keeps the compiler from loading so far ahead that it spills, which costs a tenth.
      if (offset > 0 && offset >= depth_left) break;
      float a[2][rows], b[2][cols];
      read<SlabA, AAlongDepth>(a_ + stage, offset, a);
      read<SlabB, BAlongDepth>(b_ + stage, offset, b);
#pragma unroll
      for (int product = 0; product < rows * cols; ++product) {
        const int half = product / (rows / 2 * cols), i = product / cols % (rows / 2), j = product % cols;
        gpu::multiply_add_float64(sums_[i][j], a[half][2 * i], a[half][2 * i + 1], b[half][j]);
      }
    }
  }

  template <class Slab, bool AlongDepth, int Count>
  __device__ __forceinline__ static void read(gpu::Shared mine, int k, float (&values)[2][Count]) {
    if constexpr (AlongDepth) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        const float2 pair = (mine + Slab::at(true, i, k)).load2();
        values[0][i] = pair.x;
        values[1][i] = pair.y;
      }
    } else {
      (mine + Slab::at(false, 0, k)).template load<Count>(values[0]);
      (mine + Slab::at(false, 0, k + 1)).template load<Count>(values[1]);
    }
  }

  __device__ static int warp() { return static_cast<int>(threadIdx.x / 32); }
  __device__ static int slice() { return warp() / (Layout::down * Layout::across); }
  __device__ static int first_depth() { return 8 * slice() + 2 * gpu::member(); }
  __device__ static int row() { return warp() / Layout::across % Layout::down * 8 * rows; }
  __device__ static int col() { return warp() % Layout::across * 8 * cols; }

  gpu::Shared a_, b_;
  double sums_[rows / 2][cols][4] = {};
};

}  // namespace indwell::product
