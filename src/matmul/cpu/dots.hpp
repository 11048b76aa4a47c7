// Products whose vectors lie along the depth, for a right operand of few columns. For kernels.simd.cpp only.
#pragma once

#include <cstring>

#include "matmul/cpu/kernels.hpp"
#include "matmul/cpu/packing.hpp"

namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL {

constexpr int widest_dots = simd::registers > 16 ? 4 : 3;
constexpr int dot_band = 64;  // rows, whose sums are written out together

/// The dot products of `Rows` rows with `Cols` lines, which `target` gets line by line. Past the `rows` that
/// exist, the last is repeated. The tiles of these rows take turns to ask for the next rows.
template <int Rows, int Cols>
INDWELL_PORTABLE void dot_tile(Input left, int rows, Input lines, int depth, float* target, int turn = 0) {
  const float* values[Rows];
  INDWELL_UNROLL for (int i = 0; i < Rows; ++i) values[i] = left.at(i < rows ? i : rows - 1, 0);
  Vec sums[Cols][Rows];
  clear(sums);
  const auto step = [&](int k, auto... count) __attribute__((always_inline)) {
    Vec factors[Cols];
    INDWELL_UNROLL for (int j = 0; j < Cols; ++j) factors[j] =
        Vec::load(lines.data + j * lines.row_step + k, count...);
    INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
      const Vec row = Vec::load(values[i] + k, count...);
      INDWELL_UNROLL for (int j = 0; j < Cols; ++j) sums[j][i] = multiply_add(row, factors[j], sums[j][i]);
    }
  };
  int k = 0;
  for (; k + lanes <= depth; k += lanes) {
    if constexpr (Cols > 1) {
      prefetch<2>(left.data, (Rows + turn % Rows) * left.row_step + k);
      prefetch<2>(left.data, (Rows + (turn + 2) % Rows) * left.row_step + k);
    }
    step(k);
  }
  if (k < depth) step(k, depth - k);

  float totals[round_up(Rows * Cols, lanes)];
  INDWELL_UNROLL for (int first = 0; first < Rows * Cols; first += lanes) {
    Vec square[lanes];
    INDWELL_UNROLL for (int i = 0; i < lanes; ++i) square[i] =
        first + i < Rows * Cols ? sums[(first + i) / Rows][(first + i) % Rows] : Vec(0);
    sums_of_lanes(square).store(totals + first);
  }
  INDWELL_UNROLL for (int j = 0; j < Cols; ++j)
      std::memcpy(target + j * dot_band, totals + j * Rows, Rows * sizeof(float));
}

/// `sums` gets a row of `dot_band` for each of the lines.
inline void dot_rows(Input left, int rows, Input lines, int cols, int depth, float* sums) {
  if (cols == 1) {
    for (int row = 0; row < rows; row += 8)
      dot_tile<8, 1>(left.from(row, 0), rows - row, lines, depth, sums + row);
    return;
  }
  for (int row = 0; row < rows; row += 4) {
    for (int col = 0, turn = 0; col < cols; ++turn) {
      const int left_over = cols - col,
                count = left_over == widest_dots + 1 ? 2 : piece(0, left_over, widest_dots);
      const auto tile = [&](auto width) __attribute__((always_inline)) {
        dot_tile<4, width.value>(left.from(row, 0), rows - row, lines.from(col, 0), depth,
                                 sums + col * dot_band + row, turn);
      };
      if (count == 2) {
        tile(Constant<2>{});
      } else if (count == 3 || widest_dots == 3) {
        tile(Constant<3>{});
      } else {
        tile(Constant<widest_dots>{});
      }
      col += count;
    }
  }
}

/// With nothing else to keep in flight, a lone dot product takes several vectors at each step.
INDWELL_PORTABLE float dot(const float* left, const float* right, int depth) {
  constexpr int ways = 4;
  Vec sums[ways] = {Vec(0), Vec(0), Vec(0), Vec(0)};
  int k = 0;
  for (; k + ways * lanes <= depth; k += ways * lanes) {
    INDWELL_UNROLL for (int i = 0; i < ways; ++i) sums[i] =
        multiply_add(Vec::load(left + k + i * lanes), Vec::load(right + k + i * lanes), sums[i]);
  }
  for (; k + lanes <= depth; k += lanes)
    sums[0] = multiply_add(Vec::load(left + k), Vec::load(right + k), sums[0]);
  if (k < depth)
    sums[1] = multiply_add(Vec::load(left + k, depth - k), Vec::load(right + k, depth - k), sums[1]);
  return sum_of_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

/// Many lone dot products, `advance` apart, of lines that are contiguous and no longer than a block.
inline void multiply_short_dots(const Multiplication& part, Index batch, Advance advance) {
  const auto [left, right, out, rows, cols, depth] = part;
  for (Index index = 0; index < batch; ++index) {
    const Vec sum(
        dot(left.data + index * advance.left, right.data + index * advance.right, static_cast<int>(depth)));
    out.write(sum, out.cells.data + index * advance.out, 1);
  }
}

inline void multiply_in_dots(const Multiplication& part, int depth_block, bool lone, Scratch& scratch) {
  const auto [left, right, out, rows, all_cols, depth] = part;
  const int cols = static_cast<int>(all_cols);
  const bool pack_left = left.col_step != 1, pack_right = right.row_step != 1;
  const Index step = packed_step(depth_block);
  float* sums = scratch.reserve(cols * dot_band + (pack_right ? cols * step : 0) +
                                (pack_left ? piece(0, rows, dot_band) * step : 0));
  float* right_memory = sums + cols * dot_band;
  float* left_memory = right_memory + (pack_right ? cols * step : 0);
  for (Index k = 0; k < depth; k += depth_block) {
    const int terms = piece(k, depth, depth_block);
    Input lines = right.from(k, 0).transposed();
    if (pack_right) lines = packed_by_rows(lines, cols, terms, right_memory);
    for (Index row = 0; row < rows; row += dot_band) {
      const int height = piece(row, rows, dot_band);
      const Input band =
          pack_left ? packed_by_rows(left.from(row, k), height, terms, left_memory) : left.from(row, k);
      if (lone) {
        Vec(dot(band.data, lines.data, terms)).store(sums);
      } else {
        dot_rows(band, height, lines, cols, terms, sums);
      }
      write_sums(sums, dot_band, cols, height, out.from(row, 0, k).transposed());
    }
  }
}

}  // namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL
