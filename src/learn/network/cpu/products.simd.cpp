// Matrix products in register tiles, for operands that are small enough to need no packing.
#include "learn/network/activation.hpp"
#include "learn/network/cpu/kernels.hpp"
#include "matmul/cpu/tile.hpp"

namespace indwell::network::cpu {
namespace {

using simd::lanes;
using simd::Pieces;
using simd::Vec;

/// `column` is that of `sum`'s first lane, and `out` is where it goes.
template <Finish Kind>
INDWELL_PORTABLE Vec finished(Vec sum, const float* out, const float* bias, int row, int column) {
  if constexpr (Kind == Finish::add) return sum + Vec::load(out);
  if constexpr (Kind == Finish::column_bias) return sum + Vec::load(bias + column);
  if constexpr (Kind == Finish::column_bias_relu)
    return activate<Activation::relu>(sum + Vec::load(bias + column)).value;
  if constexpr (Kind == Finish::row_bias) return sum + Vec(bias[row]);
  if constexpr (Kind == Finish::times_slope) return sum * Vec::load(out);
  if constexpr (Kind == Finish::times_relu_slope)
    return sum * activate<Activation::relu>(Vec::load(out)).slope;
  return sum;
}

/// Writes a tile. The recursion finds `product.finish` once, outside the loops.
template <int Rows, int Vectors, Finish Kind = Finish::times_relu_slope>
INDWELL_PORTABLE void finish(const Product& product, int row, int column, const Vec (&sums)[Rows][Vectors]) {
  if constexpr (Kind != Finish::store) {
    constexpr auto next = static_cast<Finish>(static_cast<int>(Kind) - 1);
    if (product.finish != Kind) return finish<Rows, Vectors, next>(product, row, column, sums);
  }
  const Target tile = product.out.at(row, column);
  const float* bias = product.bias;
  INDWELL_UNROLL for (int i = 0; i < Rows; ++i) {
    INDWELL_UNROLL for (int j = 0; j < Vectors; ++j) {
      float* out = tile[i] + j * lanes;
      finished<Kind>(sums[i][j], out, bias, row + i, column + j * lanes).store(out);
    }
  }
}

/// Computes the tiles from `row` down to `end_row`, which all read the same columns of the right operand.
template <int Rows, int Vectors>
struct Tiles {
  static void run(const Product& product, int row, int end_row, int column) {
    const auto [first_left, row_step, depth_step] = product.left;
    const Source first_right = product.right.at(0, column);
    for (; row < end_row; row += Rows) {
      Vec sums[Rows][Vectors];
      clear(sums);
      const float* left = first_left + row * row_step;
      const float* right = first_right.data;
      int depth = product.depth;
      do {
        add_outer_product(sums, left, row_step, right);
        left += depth_step;
        right += first_right.stride;
      } while (--depth > 0);
      finish(product, row, column, sums);
    }
  }
};

/// With so little depth, a tile would spend its time starting and ending, so this sweeps whole rows instead.
template <Finish Kind, int Depth>
void multiply_shallow(const Product& product) {
  const auto [left, right, out, rows, columns, depth, kind, bias] = product;
  for (int row = 0; row < rows; ++row) {
    Vec factors[Depth];
    INDWELL_UNROLL for (int k = 0; k < Depth; ++k) factors[k] =
        Vec(left.data[row * left.row_step + k * left.depth_step]);
    float* cells = out[row];
    for (int column = 0; column < columns; column += lanes) {
      Vec sum(0);
      INDWELL_UNROLL for (int k = 0; k < Depth; ++k) sum =
          multiply_add(factors[k], Vec::load(right[k] + column), sum);
      finished<Kind>(sum, cells + column, bias, row, column).store(cells + column);
    }
  }
}

/// Takes the way back through a narrow last layer, and the gradient of a tiny batch. False for all else.
template <int Depth>
bool multiplied_shallow(const Product& product) {
  if (product.depth != Depth) return false;
  switch (product.finish) {
    case Finish::store: multiply_shallow<Finish::store, Depth>(product); return true;
    case Finish::times_slope: multiply_shallow<Finish::times_slope, Depth>(product); return true;
    case Finish::times_relu_slope: multiply_shallow<Finish::times_relu_slope, Depth>(product); return true;
    default: return false;
  }
}

void multiply(const Product& product) {
  if (multiplied_shallow<1>(product) || multiplied_shallow<2>(product) || multiplied_shallow<3>(product) ||
      multiplied_shallow<4>(product))
    return;
  const auto tiles = [](int rows, int vectors) { return simd::kernel_for_tile<Tiles>(rows, vectors); };
  const auto panels = [&](int vector, int end_vector, int width) {
    if (vector == end_vector) return;
    const Pieces down(product.rows, simd::tile_height(width));
    for (; vector < end_vector; vector += width) {
      if (down.large_end > 0) tiles(down.small + 1, width)(product, 0, down.large_end, vector * lanes);
      tiles(down.small, width)(product, down.large_end, product.rows, vector * lanes);
    }
  };
  const int vectors = ceil_div(product.columns, lanes);
  const Pieces across(vectors, simd::tile_width(product.rows));
  panels(0, across.large_end, across.small + 1);
  panels(across.large_end, vectors, across.small);
}

void dot(const Product& product) {
  for (int column = 0; column < product.columns; column += lanes) {
    const Source right = product.right.at(column);
    for (int row = 0; row < product.rows; ++row) {
      const float* left = product.left.data + row * product.left.row_step;
      Vec sums[lanes];
      INDWELL_UNROLL for (int j = 0; j < lanes; ++j) sums[j] = Vec(0);
      for (int k = 0; k < product.depth; k += lanes) {
        const Vec factor = Vec::load(left + k);
        INDWELL_UNROLL for (int j = 0; j < lanes; ++j) sums[j] =
            multiply_add(factor, Vec::load(right[j] + k), sums[j]);
      }
      finish<1, 1>(product, row, column, {{sums_of_lanes(sums)}});
    }
  }
}

void transpose(Source source, Target target, int rows, int columns) {
  for (int column = 0; column < columns; column += lanes) {
    for (int row = 0; row < rows; row += lanes) {
      simd::transpose_square(source[row] + column, source.stride, target[column] + row, target.stride);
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
