// What one thread does with its part of a product.
#pragma once

#include "core/simd.hpp"
#include "matmul/product.hpp"

namespace indwell::product::cpu {

/// Memory that one thread keeps between calls.
class Scratch {
 public:
  /// At least `count` values that start on a cache line. What it held before is lost.
  float* reserve(std::int64_t count);

 private:
  Matrix memory_;
};

enum class Method : std::uint8_t {
  tiles,  ///< vectors lie along the rows of `b`, which is packed for the cache if that pays
  sweep,  ///< the same for a few rows of `a`, reading a large `b` once and in order
  small,  ///< the same for matrices that fit in the nearest cache
  dots,   ///< vectors lie along the depth, for a `b` of few columns
  dot,    ///< the same for one row and one column
};

/// All that decides the order of an entry's additions. It follows from the whole product, never from a part,
/// so that the bits are the same however the work is shared.
struct Order {
  Method method;
  int depth_block;  ///< so many terms are summed apart, and then added to `c`
};

struct Kernels {
  int lanes;
  int tile_cols;
  void (*multiply)(const Product& part, Order order, Scratch& scratch);
};

template <SimdLevel Level>
Kernels kernels();

/// How many values of a packed operand stay in a core's own cache while the others stream past.
std::int64_t cached_values();

}  // namespace indwell::product::cpu
