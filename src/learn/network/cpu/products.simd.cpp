// Matrix products in register tiles, for operands that are small enough to need no packing.
#include "core/vec.hpp"
#include "learn/network/activation.hpp"
#include "learn/network/cpu/kernels.hpp"

namespace indwell::network::cpu {
namespace {

using simd::lanes;
using simd::unroll;
using simd::Vec;

constexpr int tallest_tile = 8;  // rows: each takes a general register
constexpr int widest_tile = 8;   // vectors

/// The most rows that leave registers for `vectors` of the right operand and one of the left.
constexpr int tile_height(int vectors) {
  if (vectors > 4) return 1;
  const int height = (simd::registers - 1) / vectors - 1;
  return height < tallest_tile ? height : tallest_tile;
}

/// In vectors. A short product needs a wide tile, to have enough sums in flight to hide their latency.
constexpr int tile_width(int rows) {
  if (rows == 1) return widest_tile;
  if (rows <= tile_height(4) || simd::registers > 16) return 4;
  return rows <= tile_height(3) ? 3 : 2;
}

template <int Rows, int Vectors>
INDWELL_PORTABLE void finish(const Product& product, int row, int column, const Vec (&sums)[Rows][Vectors]) {
  const Target out = product.out.at(row, column);
  const float* bias = product.bias;
  const auto write = [&](auto result) {
    unroll<Rows * Vectors>([&](int index) {
      const int i = index / Vectors, j = index % Vectors * lanes;
      result(sums[i][index % Vectors], i, j).store(out[i] + j);
    });
  };
  const auto relu = [](Vec z) { return activate<Activation::relu>(z); };
  switch (product.finish) {
    case Finish::store: return write([&](Vec sum, int, int) { return sum; });
    case Finish::add: return write([&](Vec sum, int i, int j) { return sum + Vec::load(out[i] + j); });
    case Finish::column_bias:
      return write([&](Vec sum, int, int j) { return sum + Vec::load(bias + column + j); });
    case Finish::column_bias_relu:
      return write([&](Vec sum, int, int j) { return relu(sum + Vec::load(bias + column + j)).value; });
    case Finish::row_bias: return write([&](Vec sum, int i, int) { return sum + Vec(bias[row + i]); });
    case Finish::times_slope:
      return write([&](Vec sum, int i, int j) { return sum * Vec::load(out[i] + j); });
    case Finish::times_relu_slope:
      return write([&](Vec sum, int i, int j) { return sum * relu(Vec::load(out[i] + j)).slope; });
  }
}

/// Computes the tiles from `row` down to `end_row`, which all read the same columns of the right operand.
template <int Rows, int Vectors>
HWY_FLATTEN void multiply_tiles(const Product& product, int row, int end_row, int column) {
  const auto [first_left, row_step, depth_step] = product.left;
  const Source first_right = product.right.at(0, column);
  for (; row < end_row; row += Rows) {
    Vec sums[Rows][Vectors];
    unroll<Rows * Vectors>([&](int index) { sums[index / Vectors][index % Vectors] = Vec(0); });
    const float* left = first_left + row * row_step;
    const float* right = first_right.data;
    int depth = product.depth;
    do {
      Vec across[Vectors];
      unroll<Vectors>([&](int j) { across[j] = Vec::load(right + j * lanes); });
      unroll<Rows>([&, step = row_step](int i) {
        const Vec factor(left[i * step]);
        unroll<Vectors>([&](int j) { sums[i][j] = multiply_add(factor, across[j], sums[i][j]); });
      });
      left += depth_step;
      right += first_right.stride;
    } while (--depth > 0);
    finish(product, row, column, sums);
  }
}

using Tiles = void (*)(const Product&, int row, int end_row, int column);

template <int Rows, int Vectors>
constexpr Tiles tiles_if_they_fit() {
  if constexpr (Rows <= tile_height(Vectors)) return multiply_tiles<Rows, Vectors>;
  return nullptr;
}

template <int... Index>
Tiles tiles_of(int rows, int vectors, std::integer_sequence<int, Index...>) {
  static constexpr Tiles table[] = {tiles_if_they_fit<Index / widest_tile + 1, Index % widest_tile + 1>()...};
  return table[(rows - 1) * widest_tile + vectors - 1];
}

/// `total` cut into pieces of at most `limit` that differ by at most one, as a tiny last tile would be slow.
struct Pieces {
  int small = 0;      ///< the size of the later pieces; the earlier ones have one more
  int large_end = 0;  ///< where the earlier ones end

  Pieces(int total, int limit) {
    const int count = (total + limit - 1) / limit;
    small = total / count;
    large_end = total % count * (small + 1);
  }
};

void multiply(const Product& product) {
  const auto tiles = [](int rows, int vectors) {
    return tiles_of(rows, vectors, std::make_integer_sequence<int, tallest_tile * widest_tile>{});
  };
  const auto panels = [&](int vector, int end_vector, int width) {
    if (vector == end_vector) return;
    const Pieces down(product.rows, tile_height(width));
    for (; vector < end_vector; vector += width) {
      if (down.large_end > 0) tiles(down.small + 1, width)(product, 0, down.large_end, vector * lanes);
      tiles(down.small, width)(product, down.large_end, product.rows, vector * lanes);
    }
  };
  const int vectors = ceil_div(product.columns, lanes);
  const Pieces across(vectors, tile_width(product.rows));
  panels(0, across.large_end, across.small + 1);
  panels(across.large_end, vectors, across.small);
}

HWY_FLATTEN void dot(const Product& product) {
  for (int column = 0; column < product.columns; column += lanes) {
    const Source right = product.right.at(column);
    for (int row = 0; row < product.rows; ++row) {
      const float* left = product.left.data + row * product.left.row_step;
      Vec sums[lanes];
      unroll<lanes>([&](int j) { sums[j] = Vec(0); });
      for (int k = 0; k < product.depth; k += lanes) {
        const Vec factor = Vec::load(left + k);
        unroll<lanes>([&](int j) { sums[j] = multiply_add(factor, Vec::load(right[j] + k), sums[j]); });
      }
      finish<1, 1>(product, row, column, {{sums_of_lanes(sums)}});
    }
  }
}

HWY_FLATTEN void transpose(Source source, Target target, int rows, int columns) {
  for (int column = 0; column < columns; column += lanes) {
    for (int row = 0; row < rows; row += lanes) {
      Vec square[lanes];
      unroll<lanes>([&](int i) { square[i] = Vec::load(source[row + i] + column); });
      simd::transpose(square);
      unroll<lanes>([&](int j) { square[j].store(target[column + j] + row); });
    }
  }
}

void add(Source source, Target sum, int rows, int columns) {
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; j += lanes) {
      (Vec::load(sum[i] + j) + Vec::load(source[i] + j)).store(sum[i] + j);
    }
  }
}

}  // namespace

template <>
ProductKernels product_kernels<simd::level>() {
  return {lanes, multiply, dot, transpose, add};
}

}  // namespace indwell::network::cpu
