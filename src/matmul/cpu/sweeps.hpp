// A few rows times a large right operand, of which a few rows at a time are read from end to end, as memory
// delivers them fastest. For kernels.simd.cpp only.
#pragma once

#include "matmul/cpu/strips.hpp"

namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL {

/// Rows that are read together. More would drive each other from the cache at some strides.
constexpr int sweep_depth = 8;

/// Adds to `sums` the same terms in the same order as tiles would, for one row of at least a vector. Loads
/// that start on a vector's boundary are faster, so `ends` gets the first and last vectors, and `sums` only
/// the whole ones from `first` on.
INDWELL_PORTABLE void sweep_one_row(Input left, Input right, int depth, int first, int cols, float* sums,
                                    Vec (&ends)[2]) {
  Vec factors[sweep_depth];
  INDWELL_UNROLL for (int k = 0; k < sweep_depth; ++k) factors[k] = Vec(k < depth ? *left.at(0, k) : 0);
  const auto sum_at = [&](int col) __attribute__((always_inline)) {
    Vec sum(0);
    INDWELL_UNROLL for (int k = 0; k < sweep_depth; ++k) {
      if (k < depth) sum = multiply_add(factors[k], Vec::load(right.data + k * right.row_step + col), sum);
    }
    return sum;
  };
  ends[0] = ends[0] + sum_at(0);
  for (int col = first; col + lanes <= cols; col += lanes)
    (Vec::load(sums + col) + sum_at(col)).store(sums + col);
  ends[1] = ends[1] + sum_at(cols - lanes);
}

/// `memory` has room for two vectors more than the columns. Returns where in it the sums are.
inline float* sum_one_row(const Multiplication& block, float* memory) {
  const int cols = static_cast<int>(block.cols), depth = static_cast<int>(block.depth);
  const int shift =
      static_cast<int>(reinterpret_cast<std::uintptr_t>(block.right.data) / sizeof(float) % lanes);
  const int first = (lanes - shift) % lanes;
  float* sums = memory + shift;
  for (int col = first; col + lanes <= cols; col += lanes) Vec(0).store(sums + col);
  Vec ends[2] = {Vec(0), Vec(0)};
  int k = 0;
  for (; k + sweep_depth <= depth; k += sweep_depth)
    sweep_one_row(block.left.from(0, k), block.right.from(k, 0), sweep_depth, first, cols, sums, ends);
  if (k < depth)
    sweep_one_row(block.left.from(0, k), block.right.from(k, 0), depth - k, first, cols, sums, ends);
  ends[0].store(sums);
  ends[1].store(sums + cols - lanes);
  return sums;
}

/// The sums go to the start of `memory`, in rows `step` apart, and the rest of it is for the right operand.
inline float* sum_rows(const Multiplication& block, float* memory, int step) {
  const auto& [left, right, out, rows, cols, depth] = block;
  for (int k = 0; k < depth; k += sweep_depth) {
    const int few = piece(k, depth, sweep_depth);
    const RightBlock sweep(right.from(k, 0), few, static_cast<int>(cols), simd::tile_width(rows) * lanes,
                           false, memory + rows * step);
    sweep.multiply({left.from(0, k), {}, Output{{memory, step}}.from(0, 0, k), rows, cols, few}, false,
                   false);
  }
  return memory;
}

inline void multiply_in_sweeps(const Multiplication& part, int depth_block, Scratch& scratch) {
  constexpr int widest = simd::widest_tile * lanes;
  const auto& [left, right, out, rows, cols, depth] = part;
  const int block_cols = piece(0, cols, rows <= 2 ? 4096 : 1536);
  const int step = packed_step(block_cols + 2 * lanes);
  float* memory = scratch.reserve(rows * step + RightBlock::room(sweep_depth, widest, widest));
  for (Index col = 0; col < cols; col += block_cols) {
    const int count = piece(col, cols, block_cols);
    for (Index k = 0; k < depth; k += depth_block) {
      const Multiplication block{left.from(0, k), right.from(k, col),          {}, rows,
                                 count,           piece(k, depth, depth_block)};
      const float* sums =
          rows == 1 && count >= lanes ? sum_one_row(block, memory) : sum_rows(block, memory, step);
      write_sums(sums, step, static_cast<int>(rows), count, out.from(0, col, k));
    }
  }
}

}  // namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL
