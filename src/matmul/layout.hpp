// Where an operand's values lie in memory, and how to lay them out more closely.
#pragma once

#include "core/layout.hpp"
#include "matmul/product.hpp"

namespace indwell::product {

using layout::Axis;
using layout::same_memory;
using layout::Span;

inline layout::Axes axes(const Strided<const float>& x) {
  return {{{x.cols, x.col_stride}, {x.rows, x.row_stride}, {x.batch, x.batch_stride}}};
}

inline bool empty(const Strided<const float>& x) { return x.rows == 0 || x.cols == 0 || x.batch == 0; }

/// Those along an axis of stride 0 count once.
inline std::int64_t count_values(const Strided<const float>& x) {
  std::int64_t count = 1;
  for (const Axis axis : axes(x)) count *= axis.stride == 0 && axis.extent > 0 ? 1 : axis.extent;
  return count;
}

/// Whether `input` shares some of its span with the result, which is not empty.
inline bool may_overlap(const Strided<const float>& input, const Strided<const float>& result) {
  if (empty(input) || !same_memory(input.device, result.device)) return false;
  return spans_meet(input.data, Span(axes(input)), result.data, Span(axes(result)));
}

/// The shape of `x` in `count_values(x)` values at `data`, with its axes in the same order.
Strided<float> without_gaps(const Strided<const float>& x, float* data, Device device);

/// A copy between two layouts of one shape, with the axes turned so that the columns lie closest, and with
/// nothing written twice.
struct Copy {
  Strided<const float> from;
  Strided<float> to;

  Copy(const Strided<const float>& source, const Strided<float>& target);
};

void copy_on_cpu(const Copy& copy);

/// `count` of a product's matrices, from `first` on.
inline Product matrices(Product product, std::int64_t first, std::int64_t count) {
  const auto select = [&](auto& x) {
    x.data += first * x.batch_stride;
    x.batch = count;
  };
  select(product.a);
  select(product.b);
  select(product.c);
  return product;
}

/// The same product with a batch of 1, if one input is shared and the other's matrices join into one.
inline Product folded(Product product) {
  const auto join_rows = [](Product& p) {
    const bool evenly_spaced =
        p.a.batch_stride == p.rows() * p.a.row_stride && p.c.batch_stride == p.rows() * p.c.row_stride;
    if (p.b.batch_stride != 0 || (p.rows() > 1 && !evenly_spaced)) return false;
    if (p.rows() == 1) {
      p.a.row_stride = p.a.batch_stride;
      p.c.row_stride = p.c.batch_stride;
    }
    p.a.rows = p.c.rows = p.rows() * p.batch();
    p.a.batch = p.b.batch = p.c.batch = 1;
    p.a.batch_stride = p.c.batch_stride = 0;
    return true;
  };
  if (product.batch() == 1 || join_rows(product)) return product;
  Product turned = product.transposed();
  return join_rows(turned) ? turned.transposed() : product;
}

}  // namespace indwell::product
