// Moves values into the layout that a tile reads, and sums out to the result. For kernels.simd.cpp only.
#pragma once

#include <cstdint>

#include "matmul/cpu/tile.hpp"

namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL {

using simd::lanes;
using simd::Vec;
using Index = std::int64_t;

constexpr int line = 16;  // values in a cache line

/// How many of the `total` are in the piece of at most `limit` that starts at `first`.
INDWELL_PORTABLE int piece(Index first, Index total, Index limit) {
  return static_cast<int>(total - first < limit ? total - first : limit);
}

/// Asks for a value that is needed later, and which need not exist.
template <int Cache = 1>
INDWELL_PORTABLE void prefetch(const float* data, Index offset) {
  const std::uintptr_t address =
      reinterpret_cast<std::uintptr_t>(data) + static_cast<std::uintptr_t>(offset) * sizeof(float);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - Cache);
}

template <class T>
struct Plane {
  T* data;
  Index row_step, col_step = 1;

  [[nodiscard]] T* at(Index row, Index col) const { return data + (row * row_step + col * col_step); }
  [[nodiscard]] Plane from(Index row, Index col) const { return {at(row, col), row_step, col_step}; }
  [[nodiscard]] Plane transposed() const { return {data, col_step, row_step}; }
};
using Input = Plane<const float>;

/// Where sums go: each cell becomes `alpha * sum + beta * cell`.
struct Output {
  Plane<float> cells;
  float alpha = 1, beta = 0;

  /// Sums that start past `depth` 0 add to the earlier ones.
  [[nodiscard]] Output from(Index row, Index col, Index depth = 0) const {
    return {cells.from(row, col), alpha, depth == 0 ? beta : 1};
  }
  [[nodiscard]] Output transposed() const { return {cells.transposed(), alpha, beta}; }
  [[nodiscard]] INDWELL_PORTABLE Vec scaled(Vec sum) const { return Vec(alpha) * sum; }
  [[nodiscard]] INDWELL_PORTABLE Vec blended(Vec sum, Vec old) const {
    return multiply_add(Vec(alpha), sum, Vec(beta) * old);
  }

  /// For `count` cells side by side.
  INDWELL_PORTABLE void write(Vec sum, float* cell, int count) const {
    if (count >= lanes) return (beta == 0 ? scaled(sum) : blended(sum, Vec::load(cell))).store(cell);
    (beta == 0 ? scaled(sum) : blended(sum, Vec::load(cell, count))).store(cell, count);
  }
};

struct Multiplication {
  Input left, right;
  Output out;
  Index rows, cols, depth;
};

/// Writes sums that lie in rows of whole vectors, `step` apart, to cells of any layout.
[[gnu::noinline]] inline void write_sums(const float* sums, Index step, int rows, int cols,
                                         const Output& target) {
  const Output out = target;
  if (out.cells.col_step == 1) {
    for (int row = 0; row < rows; ++row) {
      for (int col = 0; col < cols; col += lanes)
        out.write(Vec::load(sums + row * step + col), out.cells.at(row, col), cols - col);
    }
    return;
  }
  for (int col = 0; col < cols; ++col) {
    for (int row = 0; row < rows; ++row) {
      const Vec sum(sums[row * step + col]);
      float& cell = *out.cells.at(row, col);
      cell = first_lane(out.beta == 0 ? out.scaled(sum) : out.blended(sum, Vec(cell)));
    }
  }
}

/// Panels of `width` columns, a multiple of the lanes, each of which holds its rows one after another.
struct Panels {
  float* data;
  int width;
  Index step;  ///< from one to the next
};

/// A few rows at a time go to all panels, so that the source is read along its rows.
inline void pack_rows(Input source, int rows, int cols, Panels panels) {
  constexpr int band = 8;
  for (int top = 0; top < rows; top += band) {
    const int bottom = top + piece(top, rows, band);
    float* panel = panels.data;
    for (int first = 0; first < cols; first += panels.width, panel += panels.step) {
      const int count = piece(first, cols, panels.width), whole = count / lanes * lanes;
      for (int row = top; row < bottom; ++row) {
        const float* values = source.data + (row * source.row_step + first);
        float* target = panel + row * panels.width;
        for (int col = 0; col < whole; col += lanes) {
          prefetch(values, band * source.row_step + col);
          Vec::load(values + col).store(target + col);
        }
        if (whole < count) Vec::load(values + whole, count - whole).store(target + whole);
      }
    }
  }
}

/// Up to a vector's worth of columns, value by value.
inline void gather(Input source, int rows, int cols, float* target, int step) {
  for (int row = 0; row < rows; ++row) {
    Vec(0).store(target + row * step);
    for (int col = 0; col < cols; ++col) target[row * step + col] = *source.at(row, col);
  }
}

/// Copies values of any layout, and fills each row's last vector with zeros.
inline void pack(Input source, int rows, int cols, Panels panels) {
  if (source.col_step == 1) return pack_rows(source, rows, cols, panels);
  for (int first = 0; first < cols; first += panels.width, panels.data += panels.step) {
    for (int col = first; col < first + piece(first, cols, panels.width); col += lanes) {
      float* target = panels.data + (col - first);
      int row = 0;
      for (; source.row_step == 1 && col + lanes <= cols && row + lanes <= rows; row += lanes) {
        const float* square = source.at(row, col);
        INDWELL_UNROLL for (int j = 0; j < lanes; ++j) prefetch<2>(square, (lanes + j) * source.col_step);
        simd::transpose_square(square, source.col_step, target + row * panels.width, panels.width);
      }
      if (row < rows)
        gather(source.from(row, col), rows - row, piece(col, cols, lanes), target + row * panels.width,
               panels.width);
    }
  }
}

/// The step between packed rows of `cols` values: whole cache lines, and an odd number of them, so that the
/// rows fall in different sets of the cache.
INDWELL_PORTABLE int packed_step(int cols) { return (ceil_div(cols, line) | 1) * line; }

inline Input packed_by_rows(Input source, int rows, int cols, float* target) {
  pack(source, rows, cols, {target, packed_step(cols), 0});
  return {target, packed_step(cols)};
}

}  // namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL
