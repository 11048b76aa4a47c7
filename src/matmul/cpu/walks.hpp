// Computes a line of equal tiles: along a row, down a column or through a batch. For kernels.simd.cpp only.
#pragma once

#include "matmul/cpu/planes.hpp"

namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL {

/// The most terms that are added one after another, as rounding errors grow with this. A tile takes two runs.
constexpr int longest_run = 256;

struct Walk {
  Input left;
  const float* right;  ///< its rows hold whole vectors
  Index right_step;
  Output out;
  int depth;
  int cols;  ///< of each tile, whose last vector may be short
  int tiles;
  Advance advance;
};

/// With `Distant`, the operands are not in the nearest caches, and each tile asks for what is needed next.
template <int Rows, int Vectors, bool Distant>
class Walker {
 public:
  static void run(const Walk& walk) {
    const int second_run = walk.depth > longest_run ? walk.depth / 2 : 0, first_run = walk.depth - second_run;
    Index left = 0, right = 0, out = 0;
    for (int tile = 0; tile < walk.tiles; ++tile) {
      Cursor cursor{walk.left.data + left, walk.right + right, walk.out.cells.data + out, tile % Rows};
      Sums sums;
      sum_run(sums, cursor, first_run, walk);
      if (second_run > 0) {
        Sums earlier;
        spill(sums, earlier);
        sum_run(sums, cursor, second_run, walk);
        INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
          INDWELL_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = sums[i][j] + earlier[i][j];
        }
      }
      write(sums, cursor.cells, walk);
      left += walk.advance.left;
      right += walk.advance.right;
      out += walk.advance.out;
    }
  }

 private:
  using Sums = Vec[Rows][Vectors];
  static constexpr int width = Vectors * lanes;

  struct Cursor {
    const float *left, *right;
    float* cells;
    int next_row;        ///< the row of the next strip that this tile asks for
    int rows_asked = 0;  ///< of its own cells
  };

  /// Hides a value from the compiler, which would otherwise unroll loops and work out addresses ahead, until
  /// the registers run out.
  template <class T>
  INDWELL_PORTABLE static void conceal(T& value) {
    asm("" : "+r"(value));
  }

  INDWELL_PORTABLE static void sum_run(Sums& sums, Cursor& at, int terms, const Walk& walk) {
    const Index row_step = walk.left.row_step, depth_step = walk.left.col_step, right_step = walk.right_step;
    const auto steps = [&](int count) __attribute__((always_inline)) {
      conceal(count);
      do {
        if constexpr (Distant && lanes == line && Vectors > 1) {
          INDWELL_UNROLL for (int col = 0; col < width; col += line)
              prefetch<1>(at.right, 8 * right_step + col);
        }
        add_outer_product(sums, at.left, row_step, at.right);
        at.left += depth_step;
        at.right += right_step;
      } while (--count != 0);
    };
    clear(sums);
    if constexpr (Distant) {
      for (; terms >= line; terms -= line) {
        conceal(terms);
        ask_ahead(at, walk);
        steps(line);
      }
      if (terms == 0) return;
    }
    steps(terms);
  }

  /// A few cache lines at a time, as a burst of requests would stall the core.
  INDWELL_PORTABLE static void ask_ahead(Cursor& at, const Walk& walk) {
    if (walk.advance.left == 0) {
      prefetch<2>(at.left, (Rows + at.next_row) * walk.left.row_step);
    } else {
      INDWELL_UNROLL for (int i = 0; i < Rows; ++i) prefetch<2>(at.left, (Rows + i) * walk.left.row_step);
    }
    if (at.rows_asked == Rows) return;
    const Index row = at.rows_asked++ * walk.out.cells.row_step;
    INDWELL_UNROLL for (int col = 0; col < width; col += line) prefetch<2>(at.cells, row + col);
    prefetch<2>(at.cells, row + width - 1);
  }

  INDWELL_PORTABLE static void spill(const Sums& sums, Sums& memory) {
    INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
      INDWELL_UNROLL for (int j = 0; j < Vectors; ++j) memory[i][j] = sums[i][j];
    }
    asm volatile("" : "+m"(memory));  // Or else the compiler would try to keep these in registers too.
  }

  INDWELL_PORTABLE static void write(Sums& sums, float* cells, const Walk& walk) {
    const Output out = walk.out;
    const int last = walk.cols - (width - lanes);
    const auto each = [&](auto finished, auto... count) __attribute__((always_inline)) {
      INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
        if (i > 0) cells += out.cells.row_step;
        conceal(cells);
        INDWELL_UNROLL for (int j = 0; j + 1 < Vectors; ++j) finished(sums[i][j], cells + j * lanes)
            .store(cells + j * lanes);
        finished(sums[i][Vectors - 1], cells + width - lanes).store(cells + width - lanes, count...);
      }
    };
    if (out.cells.col_step == 1 && out.alpha == 1) {
      const auto itself = [](Vec sum, const float*) { return sum; };
      if (out.beta == 0) return last == lanes ? each(itself) : each(itself, last);
      if (out.beta == 1 && last == lanes)
        return each([](Vec sum, const float* cell) { return sum + Vec::load(cell); });
    }
    Sums memory;
    spill(sums, memory);
    write_sums(reinterpret_cast<const float*>(memory), width, Rows, walk.cols,
               {{cells, out.cells.row_step, out.cells.col_step}, out.alpha, out.beta});
  }
};

template <int Rows, int Vectors>
using NearWalker = Walker<Rows, Vectors, false>;

/// Only the tiles that fill a large product have a distant kind.
template <int Rows, int Vectors>
using DistantWalker =
    Walker<Rows, Vectors,
           Vectors <= usual_width && Rows >= simd::tile_height(Vectors) - (Vectors == usual_width ? 2 : 0)>;

inline void run(const Walk& walk, int rows, bool distant) {
  const int vectors = ceil_div(walk.cols, lanes);
  (distant ? simd::kernel_for_tile<DistantWalker>(rows, vectors)
           : simd::kernel_for_tile<NearWalker>(rows, vectors))(walk);
}

}  // namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL
