#include "matmul/cpu/kernels.hpp"

#include "matmul/cpu/dots.hpp"
#include "matmul/cpu/strips.hpp"
#include "matmul/cpu/sweeps.hpp"

namespace indwell::product::cpu {
namespace {

template <class T>
Plane<T> plane(const Strided<T>& x, Index index) {
  return {x.data + index * x.batch_stride, x.row_stride, x.col_stride};
}

void multiply(const Product& part, Order order, Scratch& scratch) {
  const auto& [a, b, c, options] = part;
  const auto matrix = [&](Index index) -> Multiplication {
    return {plane(part.a, index),
            plane(part.b, index),
            {plane(part.c, index), part.options.alpha, part.options.beta},
            part.c.rows,
            part.c.cols,
            part.a.cols};
  };
  const Advance advance{a.batch_stride, b.batch_stride, c.batch_stride};
  if (order.method == Method::small) return multiply_small_batch(matrix(0), c.batch, advance, scratch);
  if (order.method == Method::dot && a.cols <= order.depth_block && a.col_stride == 1 && b.row_stride == 1)
    return multiply_short_dots(matrix(0), c.batch, advance);
  for (Index index = 0; index < c.batch; ++index) {
    const Multiplication one = matrix(index);
    if (order.method == Method::tiles) {
      multiply_in_tiles(one, order.depth_block, scratch);
    } else if (order.method == Method::sweep) {
      multiply_in_sweeps(one, order.depth_block, scratch);
    } else {
      multiply_in_dots(one, order.depth_block, order.method == Method::dot, scratch);
    }
  }
}

}  // namespace

template <>
Kernels kernels<simd::level>() {
  return {lanes, usual_width * lanes, multiply};
}

}  // namespace indwell::product::cpu
