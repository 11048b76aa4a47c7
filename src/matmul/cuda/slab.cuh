// Brings an operand into shared memory a slab at a time, whatever its strides. A slab holds `Depth` values of
// `Count` lines, with zeros for whatever is outside the matrix.
#pragma once

#include <algorithm>

#include "core/cuda/memory.cuh"
#include "core/cuda/sync.cuh"
#include "matmul/cuda/tiles.hpp"
#include "matmul/cuda/work.hpp"

namespace indwell::product {

/// An odd number of float4s, so that eight rows of four values fall in different banks.
constexpr int padded_pitch(int count) { return count == 1 ? 1 : count | 4; }

/// The lines' values at one depth lie side by side, however the operand lies.
template <int Count, int Depth>
struct TurnedSlab {
  static constexpr int count = Count, depth = Depth;
  static constexpr bool turns = true;
  static constexpr int floats = round_up(padded_pitch(Count) * Depth, 32);

  __device__ static constexpr int at(bool /*along_depth*/, int line, int k) {
    return k * padded_pitch(Count) + line;
  }
};

/// Lies as the operand does, which makes the copies four times cheaper. A sector's gap after every `Group`
/// lines, or every two depths, keeps the readers in different banks.
template <int Count, int Depth, int Group>
struct StraightSlab {
  static constexpr int count = Count, depth = Depth;
  static constexpr bool turns = false;
  static constexpr int floats = round_up(Count * Depth + 8 * std::max(Count / Group, Depth / 2), 32);

  __device__ static constexpr int at(bool along_depth, unsigned line, unsigned k) {
    return static_cast<int>(along_depth ? line * Depth + line / Group * 8 + k : k * Count + k / 2 * 8 + line);
  }
};

/// One thread's part in copying an operand's slabs.
template <class Slab>
class SlabLoader {
  static constexpr int threads = TileShape::threads;

 public:
  __device__ SlabLoader(const Lines& lines, const Task& task, int first_line) {
    int line = 0, depth = 0;
    with_pattern(lines, [&]<class Pattern>(Pattern) {
      line = Pattern::line(threadIdx.x);
      depth = Pattern::depth(threadIdx.x);
    });
    next_ = lines.at(task.input, first_line + line, task.first_depth + depth);
  }

  /// `lines_left` and `depth_left` count from the slab's corner to the matrix's edges. All but the address is
  /// worked out anew each time, as the sums need the registers.
  __device__ __forceinline__ void start_next(const Lines& lines, int lines_left, int depth_left,
                                             gpu::Shared slab) {
    const int thread = gpu::fresh_thread_index();
    with_pattern(lines, [&]<class Pattern>(Pattern) {
      const int line = Pattern::line(thread), depth = Pattern::depth(thread);
      if (Pattern::depths > Slab::depth && depth >= Slab::depth) return;
      if (Pattern::lines > Slab::count && line >= Slab::count) return;
      // A thread's values lie at one depth, or else in one line.
      constexpr bool by_lines = Pattern::lines < Slab::count;
      constexpr int step = by_lines ? Pattern::lines : Pattern::depths;
      const std::int64_t stride = step * (by_lines ? lines.line_stride : lines.depth_stride);
      const bool outside = by_lines ? depth >= depth_left : line >= lines_left;
      const int left = outside ? 0 : by_lines ? lines_left - line : depth_left - depth;
      const gpu::Shared first = slab + Slab::at(Pattern::along_depth, line, depth);
      const float* source = next_;
#pragma unroll
      for (int offset = 0; offset < (by_lines ? Slab::count : Slab::depth);
           offset += step, source += stride) {
        const gpu::Shared place =
            first + Slab::at(Pattern::along_depth, by_lines ? offset : 0, by_lines ? 0 : offset);
        Pattern::width == 4 ? place.copy4_async(source, offset < left)
                            : place.copy_async<true>(source, offset < left);
      }
    });
    next_ += Slab::depth * lines.depth_stride;
  }

 private:
  /// Consecutive threads take `Width` consecutive values each, and together cover `lines` x `depths`.
  template <bool AlongDepth, int Width>
  struct InOrder {
    static constexpr bool along_depth = AlongDepth;
    static constexpr int width = Width, fast = AlongDepth ? Slab::depth : Slab::count,
                         slow = threads * Width / fast;
    static constexpr int lines = AlongDepth ? slow : fast, depths = AlongDepth ? fast : slow;

    __device__ static int line(unsigned thread) {
      return AlongDepth ? thread * Width / fast : thread * Width % fast;
    }
    __device__ static int depth(unsigned thread) {
      return AlongDepth ? thread * Width % fast : thread * Width / fast;
    }
  };

  /// A warp takes a sector from each of four lines.
  struct Turning {
    static constexpr bool along_depth = true;
    static constexpr int width = 1;
    static constexpr int depths =
        Slab::count <= threads / 8 ? threads / Slab::count : std::min(Slab::depth, threads / 4);
    static constexpr int lines = threads / depths;

    __device__ static int line(unsigned thread) { return thread / 8 % 4 + thread / (4 * depths) * 4; }
    __device__ static int depth(unsigned thread) { return thread % 8 + thread / 32 % (depths / 8) * 8; }
  };

  template <class Body>
  __device__ __forceinline__ static void with_pattern(const Lines& lines, Body body) {
    if constexpr (Slab::count == 1) {
      body(InOrder<false, 1>{});
    } else if (!lines.along_depth) {
      lines.in_fours ? body(InOrder<false, 4>{}) : body(InOrder<false, 1>{});
    } else if constexpr (Slab::turns) {
      body(Turning{});
    } else {
      lines.in_fours ? body(InOrder<true, 4>{}) : body(InOrder<true, 1>{});
    }
  }

  const float* next_ = nullptr;
};

}  // namespace indwell::product
