// A tile of the result, straight from the operands and in IEEE arithmetic.
//
// A block's first 256 threads own it. Slabs of both operands stream through a ring in shared memory, with one
// barrier a slab. The workers that shared out the depth then add up their sums through the same memory.
#pragma once

#include <type_traits>

#include "core/cuda/sync.cuh"
#include "matmul/cuda/output.cuh"
#include "matmul/cuda/parts.cuh"

namespace indwell::product {

using TileThreads = gpu::Team<1, TileShape::threads>;

template <int Index>
class DirectTile {
  static constexpr int threads = TileShape::threads;
  using Layout = PartLayout<Index>;
  static constexpr int rows = Layout::shape.rows, cols = Layout::shape.cols, slab = Layout::shape.slab;
  using Part = std::conditional_t<Layout::shape.worker == Worker::thread, ThreadPart<Index>, WarpPart<Index>>;
  static constexpr int a_floats = Part::SlabA::floats, stage_floats = a_floats + Part::SlabB::floats;
  static constexpr int most_kilobytes =
      Layout::shape.worker == Worker::thread ? 64 : 224 / Layout::shape.resident;
  static constexpr int stages = std::min(3, (most_kilobytes << 10) / (4 * stage_floats));

 public:
  /// A short product leaves the rest to the L1 cache, which holds copies that are under way.
  static constexpr int shared_bytes(int depth = stages * slab) {
    const int used = std::min(stages, ceil_div(depth, slab));
    return 4 * std::max(used * stage_floats, Layout::shares * Layout::share_floats);
  }

  /// Writes the tile's rows that have their bit in `*only`, or all.
  __device__ __forceinline__ void run(const Work& work, const Task& task,
                                      const std::uint64_t* only = nullptr) {
    Part part(work, ring_, ring_ + a_floats);
    multiply(work, task, part);
    TileThreads::sync();
    part.hand_in(ring_);
    TileThreads::sync();

    constexpr int count = ceil_div(rows * cols, threads);
    const Walk walk = Walk::of<rows, cols, threads>(work.c, threadIdx.x);
    if (rows * cols < threads && threadIdx.x >= rows * cols) return;
    float values[count];
    walk.read<rows, cols, threads, Layout::share_pitch>(
        ring_, values, [](gpu::Shared place) { return sum_of_shares<Layout::shares>(place); });
    write(work.c, task.output, walk.from(task.row, task.col), values,
          only != nullptr ? walk.among<count>(*only) : ~0U);
  }

 private:
  __device__ __forceinline__ void multiply(const Work& work, const Task& task, Part& part) const {
    SlabLoader<typename Part::SlabA> left(work.a, task, task.row);
    SlabLoader<typename Part::SlabB> right(work.b, task, task.col);
    gpu::take_turn();

    constexpr int ahead = (stages - 1) * slab;
    int stage = 0;
#pragma unroll 1
    for (int k = -ahead; k < task.depth; k += slab) {
      if (k >= 0) {
        gpu::await_copies<stages - 2>();
        TileThreads::sync();
      }
      if (k + ahead < task.depth) {
        left.start_next(work.a, work.a.count - task.row, task.depth - k - ahead,
                        ring_ + stage * stage_floats);
        right.start_next(work.b, work.b.count - task.col, task.depth - k - ahead,
                         ring_ + stage * stage_floats + a_floats);
      }
      gpu::commit_copies();
      stage = stage + 1 == stages ? 0 : stage + 1;
      if (k >= 0) part.add(work, stage * stage_floats, k, task.depth);
    }
  }

  template <int Count>
  __device__ static float sum_of_shares(gpu::Shared place) {
    if constexpr (Count == 1) {
      return place.load();
    } else {
      return sum_of_shares<Count / 2>(place) +
             sum_of_shares<Count / 2>(place + Count / 2 * Layout::share_floats);
    }
  }

  gpu::Shared ring_ = gpu::Shared(gpu::dynamic_shared()).pinned();
};

/// The first tile that has a cell's shape.
template <Worker Kind>
consteval int cell_tile() {
  const auto fits = [](const TileShape& shape) {
    return shape.worker == Kind && shape.rows == Doubts::side && shape.cols == Doubts::side;
  };
  return static_cast<int>(std::ranges::find_if(tile_shapes, fits) - tile_shapes.begin());
}

template <Worker Kind>
using CellTile = DirectTile<cell_tile<Kind>()>;

/// Works out again those rows of a tensor-core tile that this block left in doubt. Takes over shared memory.
template <Worker Kind>
__device__ __forceinline__ void settle_doubts(const Work& work, Doubts doubts, const Tiling& tiling,
                                              unsigned index) {
  const Task tile = tiling.task(work, index);
  Task cell = tile;
#pragma unroll 1
  for (cell.row = tile.row; cell.row < min(tile.row + tiling.rows, work.c.rows); cell.row += Doubts::side) {
#pragma unroll 1
    for (cell.col = tile.col; cell.col < min(tile.col + tiling.cols, work.c.cols); cell.col += Doubts::side) {
      const std::uint64_t* rows = doubts.at(work.c, cell.output, cell.row, cell.col);
      if (*rows == 0) continue;
      CellTile<Kind>().run(work, cell, rows);
      TileThreads::sync();
    }
  }
}

}  // namespace indwell::product
