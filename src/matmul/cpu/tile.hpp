// The register tiles in which the CPU computes every matrix product. For `*.simd.cpp` files only.
#pragma once

#include <cstddef>
#include <utility>

#include "core/vec.hpp"

namespace indwell::simd::inline INDWELL_SIMD_LEVEL {

constexpr int tallest_tile = 8;  // rows: each takes a general register
constexpr int widest_tile = 8;   // vectors

/// The most rows that leave registers for `vectors` of the right operand and one of the left.
INDWELL_PORTABLE constexpr int tile_height(int vectors) {
  if (vectors > 4) return 1;
  const int height = (registers - 1) / vectors - 1;
  return height < tallest_tile ? height : tallest_tile;
}

/// In vectors. A short product needs a wide tile, to have enough sums in flight to hide their latency.
INDWELL_PORTABLE constexpr int tile_width(std::ptrdiff_t rows) {
  if (rows == 1) return widest_tile;
  if (rows <= tile_height(4) || registers > 16) return 4;
  return rows <= tile_height(3) ? 3 : 2;
}

/// `total` cut into pieces of at most `limit` that differ by at most one, as a tiny last tile would be slow.
struct Pieces {
  int small = 0;      ///< the size of the later pieces; the earlier ones have one more
  int large_end = 0;  ///< where the earlier ones end

  INDWELL_PORTABLE Pieces(int total, int limit) : small(total) {
    if (total <= limit) return;
    const int count = ceil_div(total, limit);
    small = total / count;
    large_end = total % count * (small + 1);
  }
};

template <int Rows, int Columns>
INDWELL_PORTABLE void clear(Vec (&sums)[Rows][Columns]) {
  INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
    INDWELL_UNROLL for (int j = 0; j < Columns; ++j) sums[i][j] = Vec(0);
  }
}

/// One step along the depth: adds a column of single values, `row_step` apart, times a row of vectors.
template <int Rows, int Vectors>
INDWELL_PORTABLE void add_outer_product(Vec (&sums)[Rows][Vectors], const float* left,
                                        std::ptrdiff_t row_step, const float* right) {
  Vec across[Vectors];
  INDWELL_UNROLL for (int j = 0; j < Vectors; ++j) across[j] = Vec::load(right + j * lanes);
  INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
    const Vec factor(left[i * row_step]);
    INDWELL_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = multiply_add(factor, across[j], sums[i][j]);
  }
}

template <template <int, int> class Kernel, int Rows, int Vectors>
constexpr decltype(&Kernel<1, 1>::run) kernel_if_it_fits() {
  if constexpr (Rows <= tile_height(Vectors)) return Kernel<Rows, Vectors>::run;
  return nullptr;
}

/// `Kernel<rows, vectors>::run`, for a tile that fits in the registers.
template <template <int, int> class Kernel>
decltype(&Kernel<1, 1>::run) kernel_for_tile(int rows, int vectors) {
  return [&]<int... Index>(std::integer_sequence<int, Index...>) {
    static constexpr decltype(&Kernel<1, 1>::run) table[] = {
        kernel_if_it_fits<Kernel, Index / widest_tile + 1, Index % widest_tile + 1>()...};
    return table[(rows - 1) * widest_tile + vectors - 1];
  }(std::make_integer_sequence<int, tallest_tile * widest_tile>{});
}

/// Writes the transpose of `lanes` x `lanes` values.
INDWELL_PORTABLE void transpose_square(const float* source, std::ptrdiff_t source_step, float* target,
                                       std::ptrdiff_t target_step) {
  Vec square[lanes];
  INDWELL_UNROLL for (int i = 0; i < lanes; ++i) square[i] = Vec::load(source + i * source_step);
  transpose(square);
  INDWELL_UNROLL for (int j = 0; j < lanes; ++j) square[j].store(target + j * target_step);
}

}  // namespace indwell::simd::inline INDWELL_SIMD_LEVEL
