#include "matmul/cpu/kernels.hpp"

#include "matmul/cpu/dots.hpp"
#include "matmul/cpu/strips.hpp"

namespace indwell::product::cpu {
namespace {

template <class T>
Plane<T> plane(const Strided<T>& x, Index index) {
  return {x.data + index * x.batch_stride, x.row_stride, x.col_stride};
}

void multiply(const Product& part, Order order, Scratch& scratch) {
  const auto& [a, b, c, options] = part;
  for (Index index = 0; index < c.batch; ++index) {
    const Multiplication one{plane(a, index), plane(b, index), {plane(c, index), options.alpha, options.beta},
                             c.rows,          c.cols,          a.cols};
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
  return {lanes, usual_height, usual_width * lanes, multiply};
}

}  // namespace indwell::product::cpu
