// How a product runs on a GPU.
#pragma once

#include <cstddef>
#include <cstdlib>

#include "core/cuda/runtime.hpp"
#include "matmul/cuda/work.hpp"

namespace indwell::product {

/// Whether a matrix is best walked row by row.
inline bool is_row_major(Strided<const float> matrix) {
  if (matrix.rows == 1 || matrix.cols == 1) return matrix.rows == 1;
  return std::abs(matrix.col_stride) <= std::abs(matrix.row_stride);
}

inline Lines rows_of(Strided<const float> matrix) {
  const bool along_depth = is_row_major(matrix);
  const Strided<const float> stored = along_depth ? matrix : matrix.transposed();
  return {.data = matrix.data,
          .line_stride = matrix.row_stride,
          .depth_stride = matrix.col_stride,
          .batch_stride = matrix.batch_stride,
          .count = static_cast<int>(matrix.rows),
          .along_depth = along_depth,
          .in_fours = gpu::holds_float4s(matrix.data) && stored.col_stride == 1 &&
                      (stored.cols | stored.row_stride | stored.batch_stride) % 4 == 0};
}

/// What puts a result of the tensor cores in doubt, apart from not being finite.
struct Care {
  /// Being so small that the bits which tiny values of that operand lost could show in it.
  bool lost_bits_of_a = false, lost_bits_of_b = false;
  /// Having fewer large terms than this, as far as the densities of its row and column tell; in a short sum,
  /// fewer than one in five. SGEMM rounds such a sum less than the split does, and a single term not at all.
  int least_terms = 0;
};

/// A plan also serves a product with fewer rows than it was made for. Unless it is packed and transposed, a
/// row of the result then gets the same bits, whatever other rows come with it.
struct Plan {
  enum class Kernel : std::uint8_t { direct, hopper, portable, untiled };
  Kernel kernel = Kernel::direct;
  int tile = 0;         ///< for `direct`, an index into `tile_shapes`; for the others, a tile's columns
  int split_depth = 0;  ///< a multiple of `Packed::run`
  Precision precision = Precision::float32;
  bool transposed = false;
  Care care = {};
  double microseconds = 0;  ///< an estimate, for an H100

  [[nodiscard]] bool packs() const { return kernel == Kernel::hopper || kernel == Kernel::portable; }
  [[nodiscard]] int splits(std::int64_t depth) const {
    return depth <= split_depth ? 1 : static_cast<int>(ceil_div<std::int64_t>(depth, split_depth));
  }
};

/// The fastest plan that is accurate enough, or the one that INDWELL_MATMUL_PLAN asks for. The product's
/// extents are at most 2^30, and its values are not looked at.
Plan plan_for(const Product& product, gpu::Limits limits);

std::size_t workspace_bytes(const Product& product, const Plan& plan);

/// Queues the plan's kernels, and nothing else.
void launch(const gpu::Scope& scope, const Product& product, const Plan& plan, std::byte* workspace,
            const Finish& finish = {});

}  // namespace indwell::product
