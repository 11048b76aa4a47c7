// Products whose vectors lie along the rows of the right operand. For kernels.simd.cpp only.
//
// A block of the right operand stays in the core's own cache, while strips of the left one pass by it, each
// as tall as a tile. Where the left operand lies by rows, it is mostly read in place.
#pragma once

#include "matmul/cpu/kernels.hpp"
#include "matmul/cpu/packing.hpp"
#include "matmul/cpu/walks.hpp"

namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL {

/// What the first-level cache holds.
constexpr Index nearest_values = 8192;

/// A block of the right operand as tiles read it: panels as wide as they are, and a narrower rest.
class RightBlock {
 public:
  static Index room(int depth, int cols, int width) {
    return ceil_div(cols, width) * panel_step(depth, width);
  }

  /// Unless `packed`, only a rest that ends inside a vector is copied.
  INDWELL_PORTABLE RightBlock(Input source, int depth, int cols, int width, bool packed, float* memory)
      : width_(width),
        panels_(cols < width ? 0 : cols / width),
        rest_cols_(cols - panels_ * width),
        first_(source),
        rest_(source.from(0, rest_cols_ == 0 ? 0 : panels_ * width)),
        panel_step_(width) {
    if (packed && panels_ > 0) {
      panel_step_ = panel_step(depth, width);
      pack(source, depth, cols, {memory, width, panel_step_});
      first_ = {memory, width};
      rest_ = {memory + panels_ * panel_step_, width};
    } else if (packed || rest_cols_ % lanes != 0) {
      pack(rest_, depth, rest_cols_, {memory, round_up(rest_cols_, lanes), 0});
      rest_ = {memory, round_up(rest_cols_, lanes)};
    }
  }

  /// Of `part`, this takes all but the right operand.
  void multiply(const Multiplication& part, bool down, bool distant) const {
    if (down) return multiply_down(part, distant);
    multiply_across(part, distant);
  }

 private:
  /// Takes the tiles strip by strip, so that each is loaded once.
  void multiply_across(const Multiplication& part, bool distant) const {
    const simd::Pieces down = strips(part);
    for (int row = 0; row < part.rows;) {
      const int height = row < down.large_end ? down.small + 1 : down.small;
      if (panels_ > 0)
        run(walk(part, row, 0, panels_, {0, panel_step_, width_ * part.out.cells.col_step}), height, distant);
      if (rest_cols_ > 0) run(walk(part, row, panels_, 1, {}), height, distant);
      row += height;
    }
  }

  /// Takes them panel by panel.
  void multiply_down(const Multiplication& part, bool distant) const {
    const simd::Pieces down = strips(part);
    const auto stack = [&](int panel, int row, int end, int height) {
      const Advance advance{height * part.left.row_step, 0, height * part.out.cells.row_step};
      if (row < end) run(walk(part, row, panel, (end - row) / height, advance), height, distant);
    };
    for (int panel = 0; panel < panels_ + (rest_cols_ > 0 ? 1 : 0); ++panel) {
      stack(panel, 0, down.large_end, down.small + 1);
      stack(panel, down.large_end, static_cast<int>(part.rows), down.small);
    }
  }

  static Index panel_step(int depth, int width) { return packed_step(depth * width); }

  [[nodiscard]] simd::Pieces strips(const Multiplication& part) const {
    return {static_cast<int>(part.rows),
            simd::tile_height(ceil_div(panels_ > 0 ? width_ : rest_cols_, lanes))};
  }

  [[nodiscard]] INDWELL_PORTABLE Walk walk(const Multiplication& part, int row, int panel, int tiles,
                                           Advance advance) const {
    const bool whole = panel < panels_;
    return {part.left.from(row, 0),
            whole ? first_.data + panel * panel_step_ : rest_.data,
            whole ? first_.row_step : rest_.row_step,
            part.out.from(row, panel * width_),
            static_cast<int>(part.depth),
            whole ? width_ : rest_cols_,
            tiles,
            advance};
  }

  int width_, panels_, rest_cols_;
  Input first_, rest_;
  Index panel_step_;
};

/// How a part meets the caches. None of it changes the order of any sum.
struct Blocking {
  int width;       ///< of a panel
  int block_cols;  ///< of the right operand
  bool pack_left, pack_right;
  bool distant;     ///< tiles should ask ahead for their operands
  bool down;        ///< a panel is worth keeping near, rather than a strip
  int band;         ///< rows of the left operand that are packed, or meet all panels, together
  bool keep_bands;  ///< packed, as more blocks will need them
  Index stack;      ///< rows for which the right operand is packed once

  Blocking(const Multiplication& part, int depth) : width(simd::tile_width(part.rows) * lanes) {
    constexpr int short_band = 96, most_bands = 32;
    const Index rows = part.rows, cols = part.cols, right_values = cols * depth;
    const bool large_right = right_values > nearest_values, tall = rows > 2 * usual_height;
    const bool from_memory = (rows + cols) * part.depth + rows * cols > 2 * cached_values();
    // A smaller right operand is packed only for many strips, so that its rows do not collide in the cache.
    const bool repays_packing = large_right
                                    ? tall || (from_memory && rows > usual_height)
                                    : 2 * right_values > nearest_values && rows >= short_band && cols > width;
    pack_right = part.right.col_step != 1 || repays_packing;
    distant = from_memory || large_right;

    block_cols = static_cast<int>(cols);
    if (large_right) {
      const auto panels = ceil_div<Index>(cols, width),
                 most = ceil_div<Index>(cached_values(), depth * width);
      block_cols = static_cast<int>(ceil_div(panels, ceil_div(panels, most)) * width);
    }
    // Columns that are short, or few and little used, are better read where they lie. So are rows, unless
    // many blocks read them.
    const bool near_columns = part.left.row_step == 1 && (rows <= 2 * line || (depth <= 48 && cols <= 64));
    pack_left = rows * depth > nearest_values &&
                (part.left.col_step == 1 ? cols >= Index{8} * block_cols : !near_columns);
    down = tall && (block_cols < 2 * width || (!distant && depth >= 32));
    band = pack_left || (down && distant && block_cols > width) ? short_band : short_band << 10;
    keep_bands = pack_left && block_cols < cols;
    stack =
        keep_bands ? round_up<Index>(ceil_div(rows, ceil_div<Index>(rows, most_bands * band)), band) : rows;
  }
};

inline void multiply_in_tiles(const Multiplication& part, int depth_block, Scratch& scratch) {
  const auto& [left, right, out, rows, cols, depth] = part;
  const Blocking how(part, depth_block);
  const Index right_room =
      RightBlock::room(depth_block, how.pack_right ? how.block_cols : how.width, how.width);
  const Index left_rows = how.pack_left ? piece(0, rows, how.keep_bands ? how.stack : how.band) : 0;
  float* memory = scratch.reserve(right_room + left_rows * packed_step(depth_block));

  for (Index top = 0; top < rows; top += how.stack) {
    const Index bottom = top + how.stack < rows ? top + how.stack : rows;
    for (Index k = 0; k < depth; k += depth_block) {
      const int terms = piece(k, depth, depth_block), step = packed_step(terms);
      for (Index col = 0; col < cols; col += how.block_cols) {
        const int count = piece(col, cols, how.block_cols);
        const RightBlock block(right.from(k, col), terms, count, how.width, how.pack_right, memory);
        for (Index row = top; row < bottom; row += how.band) {
          const int height = piece(row, bottom, how.band);
          Multiplication band{left.from(row, k), {}, out.from(row, col, k), height, count, terms};
          if (how.pack_left) {
            float* packed = memory + right_room + (how.keep_bands ? (row - top) * step : 0);
            band.left = col == 0 ? packed_by_rows(band.left, height, terms, packed) : Input{packed, step};
          }
          block.multiply(band, how.down, how.distant);
        }
      }
    }
  }
}

/// Takes each tile through many small matrices at once, `advance` apart, which shares out the cost of
/// starting.
inline void multiply_small_batch(const Multiplication& part, Index batch, Advance advance, Scratch& scratch) {
  const int rows = static_cast<int>(part.rows), cols = static_cast<int>(part.cols),
            depth = static_cast<int>(part.depth);
  const int padded = round_up(cols, lanes), vectors = padded / lanes;
  const int width = lanes * ceil_div(vectors, ceil_div(vectors, vectors == 3 ? 3 : simd::tile_width(rows)));
  const simd::Pieces down(rows, simd::tile_height(width / lanes));
  const int chunk = 1 + static_cast<int>(nearest_values / 2) / (depth * (rows + padded) + rows * cols);
  const bool packed = part.right.col_step != 1 || padded != cols;
  float* memory = scratch.reserve(chunk * depth * padded);
  for (Index first = 0; first < batch; first += chunk) {
    Walk walk{part.left,
              part.right.data + first * advance.right,
              part.right.row_step,
              part.out,
              depth,
              0,
              piece(first, batch, chunk),
              advance};
    if (packed) {
      const bool joined = advance.right == depth * part.right.row_step;
      for (int index = 0; index < (joined ? 1 : walk.tiles); ++index) {
        pack({walk.right + index * advance.right, part.right.row_step, part.right.col_step},
             joined ? walk.tiles * depth : depth, cols, {memory + index * depth * padded, padded, 0});
      }
      walk.right = memory;
      walk.right_step = padded;
      walk.advance.right = depth * padded;
    }
    for (int col = 0; col < cols; col += width) {
      if (col > 0) walk.right += width;
      walk.cols = piece(col, cols, width);
      for (int row = 0; row < rows;) {
        const int height = row < down.large_end ? down.small + 1 : down.small;
        walk.left.data = part.left.at(row, 0) + first * advance.left;
        walk.out.cells.data = part.out.cells.at(row, col) + first * advance.out;
        run(walk, height, false);
        row += height;
      }
    }
  }
}

}  // namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL
