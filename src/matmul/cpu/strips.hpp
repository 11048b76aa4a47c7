// Products whose vectors lie along the rows of the right operand. For kernels.simd.cpp only.
//
// A block of the right operand stays in the core's own cache, while strips of the left one pass by it, each
// as tall as a tile. Where the left operand lies by rows, it is read in place.
#pragma once

#include "matmul/cpu/kernels.hpp"
#include "matmul/cpu/planes.hpp"

namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL {

constexpr int usual_width = simd::tile_width(simd::tallest_tile);  // in vectors
constexpr int usual_height = simd::tile_height(usual_width);

/// The most terms that are added one after another. Rounding errors grow with this.
constexpr int longest_run = 256;
/// What the first-level cache holds.
constexpr Index nearest_values = 8192;

/// Columns of the right operand that tiles can load as whole vectors.
struct Columns {
  const float* data;
  Index row_step, panel_step;
  int first, count;
};

struct Strip {
  Input left;
  Output out;
  int depth;
  bool distant;  ///< the operands are too large to be in the nearest cache already
};

template <int Rows, int Vectors>
struct Tiles {
  using Sums = Vec[Rows][Vectors];
  static constexpr int width = Vectors * lanes;

  /// Computes the strip's tiles in these columns. Only the last vector of the last one may be short.
  static void run(const Strip& strip, const Columns& columns) {
    const float* right = columns.data;
    int next_row = Rows;
    for (int col = 0; col < columns.count; col += width) {
      const Output out = strip.out.from(0, columns.first + col);
      Sums sums, earlier;
      const int run = strip.depth > longest_run ? ceil_div(strip.depth, 2) : strip.depth;
      for (int first = 0;; first += run) {
        clear(sums);
        add_terms(sums, strip, right, columns.row_step, first, piece(first, strip.depth, run), out, next_row);
        INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
          INDWELL_UNROLL for (int j = 0; j < Vectors; ++j) {
            if (first > 0) sums[i][j] = sums[i][j] + earlier[i][j];
          }
        }
        if (first + run >= strip.depth) break;
        spill(sums, earlier);
      }
      write(sums, out, columns.count - col);
      if (col + width < columns.count) right += columns.panel_step;
      next_row = next_row + 1 == 2 * Rows ? Rows : next_row + 1;
    }
  }

  INDWELL_PORTABLE static void add_terms(Sums& sums, const Strip& strip, const float* right, Index right_step,
                                         int first, int count, const Output& out, int next_row) {
    const auto [values, row_step, depth_step] = strip.left;
    const float* left = values + first * depth_step;
    right += first * right_step;
    const auto step = [&]() __attribute__((always_inline)) {
      add_outer_product(sums, left, row_step, right);
      left += depth_step;
      right += right_step;
    };
    if constexpr (Vectors == usual_width && Rows >= usual_height - 1) {
      // Between steps, ask for this tile's cells, and for one row of the next strip.
      for (int row = first == 0 ? 0 : Rows; strip.distant && count > line; count -= line, ++row) {
        prefetch<2>(left, next_row * row_step);
        if (row < Rows) {
          INDWELL_UNROLL for (int col = 0; col <= width; col += line)
              prefetch<2>(out.cells.data, row * out.cells.row_step + (col == width ? col - 1 : col));
        }
        _Pragma("GCC unroll 1") for (int k = 0; k < line; ++k) {
          if constexpr (lanes == line) {
            INDWELL_UNROLL for (int col = 0; col < width; col += line) prefetch(right, 8 * width + col);
          }
          step();
        }
      }
    }
    do step();
    while (--count > 0);
  }

  INDWELL_PORTABLE static void spill(const Sums& sums, Sums& memory) {
    INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
      INDWELL_UNROLL for (int j = 0; j < Vectors; ++j) memory[i][j] = sums[i][j];
    }
    asm volatile("" : "+m"(memory));  // Or else the compiler would keep these in registers too.
  }

  INDWELL_PORTABLE static void write(const Sums& sums, const Output& out, int cols) {
    const auto each = [&](auto finished) __attribute__((always_inline)) {
      float* cells = out.cells.data;
      INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
        INDWELL_UNROLL for (int j = 0; j < Vectors; ++j) finished(sums[i][j], cells + j * lanes)
            .store(cells + j * lanes);
        if (i + 1 < Rows) cells += out.cells.row_step;
      }
    };
    if (cols < width || out.cells.col_step != 1) {
      Sums memory;
      spill(sums, memory);
      const Output copy = out;
      write_sums(reinterpret_cast<const float*>(memory), width, Rows, piece(0, cols, width), copy);
    } else if (out.beta != 0) {
      each([&](Vec sum, const float* cell) { return out.blended(sum, Vec::load(cell)); });
    } else {
      each([&](Vec sum, const float*) { return out.scaled(sum); });
    }
  }
};

/// A block of the right operand as tiles read it: whole panels, and what is left over.
class RightBlock {
 public:
  /// How much room a block of `cols` columns takes at most.
  static Index room(int depth, int cols, int width) {
    return ceil_div(cols, width) * panel_step(depth, width);
  }

  /// Unless `packed`, only a last panel that ends inside a vector is copied.
  RightBlock(Input source, int depth, int cols, int width, bool packed, float* memory) : width_(width) {
    const int whole = cols < width ? 0 : cols / width * width, rest = cols - whole;
    const int copied_from = packed ? 0 : rest % lanes == 0 ? cols : whole;
    const Panels panels{memory, whole > 0 ? width : round_up(rest, lanes), panel_step(depth, width)};
    if (copied_from < cols) pack(source.from(0, copied_from), depth, cols - copied_from, panels);
    whole_ = packed ? Columns{memory, width, panels.step, 0, whole}
                    : Columns{source.data, source.row_step, width, 0, whole};
    rest_ = {nullptr, panels.width, 0, whole, rest};
    if (rest == 0) return;
    if (copied_from == cols) {
      rest_ = {source.at(0, whole), source.row_step, 0, whole, rest};
    } else {
      rest_.data = memory + (packed && whole > 0 ? whole / width * panels.step : 0);
    }
  }

  void multiply(Input left, int rows, int depth, const Output& out, bool distant) const {
    const int vectors = width_ / lanes, last_vectors = ceil_div(rest_.count, lanes);
    const simd::Pieces down(rows, simd::tile_height(whole_.count > 0 ? vectors : last_vectors));
    for (int row = 0; row < rows;) {
      const int height = row < down.large_end ? down.small + 1 : down.small;
      const Strip strip{left.from(row, 0), out.from(row, 0), depth, distant};
      if (whole_.count > 0) simd::kernel_for_tile<Tiles>(height, vectors)(strip, whole_);
      if (rest_.count > 0) simd::kernel_for_tile<Tiles>(height, last_vectors)(strip, rest_);
      row += height;
    }
  }

 private:
  static Index panel_step(int depth, int width) { return packed_step(depth * width); }

  int width_;
  Columns whole_, rest_;
};

inline void multiply_in_tiles(const Multiplication& part, int depth_block, Scratch& scratch) {
  const auto [left, right, out, rows, cols, depth] = part;
  const int width = simd::tile_width(rows) * lanes;
  const Index right_values = cols * depth_block;
  const bool distant = right_values > nearest_values || rows * cols > 8 * nearest_values;
  const bool pack_right = right.col_step != 1 || (right_values > nearest_values && rows > 2 * usual_height);
  const bool pack_left =
      left.col_step != 1 && rows * depth_block > nearest_values && (rows > 2 * line || left.row_step != 1);

  int block_cols = static_cast<int>(cols);
  if (right_values > nearest_values) {
    const Index panels = ceil_div<Index>(cols, width), most = cached_values() / (depth_block * width) + 1;
    block_cols = static_cast<int>(ceil_div(panels, ceil_div(panels, most)) * width);
  }
  // The left operand is packed a band at a time, and a stack of bands is kept if more blocks will need it.
  const int band = pack_left ? 96 : 96 << 10;
  const bool keep_bands = pack_left && block_cols < cols;
  const Index stack =
      keep_bands ? round_up<Index>(ceil_div(rows, ceil_div<Index>(rows, 16 * band)), band) : rows;
  const Index left_step = packed_step(depth_block);
  const Index right_room = RightBlock::room(depth_block, pack_right ? block_cols : width, width);
  float* right_memory =
      scratch.reserve(right_room + (pack_left ? piece(0, rows, keep_bands ? stack : band) * left_step : 0));

  for (Index top = 0; top < rows; top += stack) {
    const Index bottom = top + stack < rows ? top + stack : rows;
    for (Index k = 0; k < depth; k += depth_block) {
      const int terms = piece(k, depth, depth_block);
      for (Index col = 0; col < cols; col += block_cols) {
        const RightBlock block(right.from(k, col), terms, piece(col, cols, block_cols), width, pack_right,
                               right_memory);
        for (Index row = top; row < bottom; row += band) {
          const int height = piece(row, bottom, band);
          Input strips = left.from(row, k);
          if (pack_left) {
            float* memory = right_memory + right_room + (keep_bands ? (row - top) * left_step : 0);
            strips =
                col == 0 ? packed_by_rows(strips, height, terms, memory) : Input{memory, packed_step(terms)};
          }
          block.multiply(strips, height, terms, out.from(row, col, k), distant);
        }
      }
    }
  }
}

/// Reads a few rows of the right operand at a time, from end to end, as memory delivers them fastest.
inline void multiply_in_sweeps(const Multiplication& part, int depth_block, Scratch& scratch) {
  constexpr int sweep_depth = 8;
  const auto [left, right, out, rows, cols, depth] = part;
  const int width = simd::tile_width(rows) * lanes;
  const int block_cols = round_up(piece(0, cols, rows <= 2 ? 2048 : 1024), width);
  const int step = packed_step(block_cols);
  float* sums = scratch.reserve(rows * step + RightBlock::room(sweep_depth, width, width));
  for (Index col = 0; col < cols; col += block_cols) {
    const int count = piece(col, cols, block_cols);
    for (Index first = 0; first < depth; first += depth_block) {
      const int terms = piece(first, depth, depth_block);
      for (int k = 0; k < terms; k += sweep_depth) {
        const int few = piece(k, terms, sweep_depth);
        const RightBlock block(right.from(first + k, col), few, count, width, false, sums + rows * step);
        block.multiply(left.from(0, first + k), static_cast<int>(rows), few,
                       Output{{sums, step}}.from(0, 0, k), false);
      }
      write_sums(sums, step, static_cast<int>(rows), count, out.from(0, col, first));
    }
  }
}

}  // namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL
