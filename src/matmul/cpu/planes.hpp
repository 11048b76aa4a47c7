// The operands as the kernels see them, and how sums reach the result. For kernels.simd.cpp only.
#pragma once

#include <cstdint>

#include "matmul/cpu/tile.hpp"

namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL {

using simd::lanes;
using simd::Vec;
using Index = std::int64_t;

constexpr int line = 16;  // values in a cache line

/// The tile that fills a large product.
constexpr int usual_width = simd::tile_width(simd::tallest_tile);  // in vectors
constexpr int usual_height = simd::tile_height(usual_width);

/// How many of the `total` are in the piece of at most `limit` that starts at `first`.
INDWELL_PORTABLE int piece(Index first, Index total, Index limit) {
  return static_cast<int>(total - first < limit ? total - first : limit);
}

/// Asks the cache of this level for a value that is needed later, and which need not exist.
template <int Cache>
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

/// How far each operand moves from one tile or matrix to the next.
struct Advance {
  Index left, right, out;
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
  const auto each = [&](auto finished) {
    if (rows < 4 || (out.cells.col_step > 0 && out.cells.col_step < line)) {
      for (int row = 0; row < rows; ++row) {
        for (int col = 0; col < cols; ++col) finished(Vec(sums[row * step + col]), *out.cells.at(row, col));
      }
    } else {
      for (int col = 0; col < cols; ++col) {
        for (int row = 0; row < rows; ++row) finished(Vec(sums[row * step + col]), *out.cells.at(row, col));
      }
    }
  };
  if (out.beta == 0) return each([&](Vec sum, float& cell) { cell = first_lane(out.scaled(sum)); });
  each([&](Vec sum, float& cell) { cell = first_lane(out.blended(sum, Vec(cell))); });
}

}  // namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL
