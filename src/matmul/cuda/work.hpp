// A product, as the kernels see it.
#pragma once

#include <cstdint>

#include "core/portable.hpp"
#include "matmul/product.hpp"

namespace indwell::product {

/// An operand as lines that run along the depth: the rows of `a`, or the columns of `b`.
struct Lines {
  const float* data = nullptr;
  std::int64_t line_stride = 0, depth_stride = 0, batch_stride = 0;
  int count = 0;
  /// Whether a line's values lie closer together than the lines do.
  bool along_depth = false;
  /// Whether, in that direction, they come in whole and aligned float4s.
  bool in_fours = false;

  /// Unsigned indices make for half the instructions, which a short tile notices.
  [[nodiscard]] INDWELL_PORTABLE const float* at(unsigned matrix, unsigned line, unsigned depth) const {
    return data + (matrix * batch_stride + line * line_stride + depth * depth_stride);
  }
};

/// Steps that a network layer takes with each result, in this order, while it is still in a register.
struct Finish {
  const float* biases = nullptr;  ///< one for each column
  bool rectify = false;
  const float* factors = nullptr;  ///< laid out as the result
  bool factors_are_gates = false;  ///< a positive one counts as 1, and any other as 0
};

struct Output {
  float* data = nullptr;
  std::int64_t row_stride = 0, col_stride = 0, batch_stride = 0;
  int rows = 0, cols = 0;
  bool row_major = true;
  float alpha = 1, beta = 0;
  Finish finish = {};
  /// The kernels work on the transposed product, so the biases go with their rows.
  bool transposed = false;

  [[nodiscard]] INDWELL_PORTABLE std::int64_t offset(unsigned matrix, unsigned row, unsigned col) const {
    return matrix * batch_stride + row * row_stride + col * col_stride;
  }
};

/// Each matrix of the batch is cut along its depth into `splits` products, and each of those has a matrix of
/// `c` to itself.
struct Work {
  Lines a, b;
  Output c;
  int depth = 0, batch = 1;
  int splits = 1, split_depth = 0;
};

/// One tile of one split of one matrix.
struct Task {
  int row = 0, col = 0;
  int input = 0, output = 0;  ///< which matrix of the operands, and of `c`
  int first_depth = 0, depth = 0;
};

/// Numbers the tiles of a `Work`, band by band, so that those which run together share operands in the L2
/// cache.
struct Tiling {
  static constexpr int band_rows = 1536;

  Tiling(const Work& work, int tile_rows, int tile_cols)
      : rows(tile_rows),
        cols(tile_cols),
        down(ceil_div(work.c.rows, rows)),
        across(ceil_div(work.c.cols, cols)),
        band(band_rows / rows),
        count(down * across * work.batch * work.splits) {}

  [[nodiscard]] INDWELL_PORTABLE Task task(const Work& work, unsigned index) const {
    Task task{.depth = work.depth};
    if (index >= down * across) {
      task.output = static_cast<int>(index / (down * across));
      index %= down * across;
    }
    task.input = task.output;
    if (work.splits > 1) {
      task.input = static_cast<int>(static_cast<unsigned>(task.output) / work.splits);
      task.first_depth = (task.output - task.input * work.splits) * work.split_depth;
      const int left = work.depth - task.first_depth;
      task.depth = left < work.split_depth ? left : work.split_depth;
    }
    unsigned top = 0;
    if (index >= band * across) {
      top = index / (band * across) * band;
      index -= top * across;
    }
    const unsigned height = down - top < band ? down - top : band;
    task.row = static_cast<int>(top + index % height) * rows;
    task.col = static_cast<int>(index / height) * cols;
    return task;
  }

  int rows, cols;
  unsigned down, across, band, count;
};

/// The rows whose results the tensor cores cannot vouch for, and so leave to a direct tile: a word for
/// each square cell of the result, with a bit for each of its rows.
struct Doubts {
  static constexpr int side = 64;
  std::uint64_t* words = nullptr;

  [[nodiscard]] INDWELL_PORTABLE std::uint64_t* at(const Output& c, int matrix, int row, int col) const {
    const int cell = (matrix * ceil_div(c.cols, side) + col / side) * ceil_div(c.rows, side) + row / side;
    return words + cell;
  }
};

}  // namespace indwell::product
