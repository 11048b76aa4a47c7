// Where an operand's values lie in memory, and how to lay them out more closely.
#pragma once

#include <array>
#include <cstdlib>
#include <utility>

#include "matmul/product.hpp"

namespace indwell::product {

struct Axis {
  std::int64_t extent, stride;

  /// How far its last value lies from its first.
  [[nodiscard]] std::int64_t reach() const { return (extent - 1) * stride; }
};

inline std::array<Axis, 3> axes(const Strided<const float>& x) {
  return {{{x.cols, x.col_stride}, {x.rows, x.row_stride}, {x.batch, x.batch_stride}}};
}

/// Indices into `axes(x)`, from the shortest stride to the longest.
inline std::array<int, 3> inner_to_outer(const Strided<const float>& x) {
  std::array order = {0, 1, 2};
  const auto step = [all = axes(x)](int axis) {
    return all[axis].extent > 1 ? std::abs(all[axis].stride) : 0;
  };
  for (const int first : {0, 1, 0}) {
    if (step(order[first]) > step(order[first + 1])) std::swap(order[first], order[first + 1]);
  }
  return order;
}

inline bool empty(const Strided<const float>& x) { return x.rows == 0 || x.cols == 0 || x.batch == 0; }

/// Those along an axis of stride 0 count once.
inline std::int64_t count_values(const Strided<const float>& x) {
  std::int64_t count = 1;
  for (const Axis axis : axes(x)) count *= axis.stride == 0 && axis.extent > 0 ? 1 : axis.extent;
  return count;
}

/// The memory from an operand's lowest value to its highest, in values. The operand must not be empty.
struct Span {
  std::int64_t first = 0;  ///< counted from `data`, so never positive
  std::int64_t size = 1;

  explicit Span(const Strided<const float>& x) {
    for (const Axis axis : axes(x)) {
      if (axis.reach() < 0) first += axis.reach();
      size += std::abs(axis.reach());
    }
  }
};

inline bool same_memory(Device one, Device other) {
  return one == other || !(one.is_cuda() || other.is_cuda());
}

/// Whether `input` shares some of its span with the result, which is not empty.
inline bool may_overlap(const Strided<const float>& input, const Strided<const float>& result) {
  if (empty(input) || !same_memory(input.device, result.device)) return false;
  const Span read(input), written(result);
  const auto begin = [](const float* data, Span span) {
    return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data) / sizeof(float)) + span.first;
  };
  const std::int64_t lead = begin(input.data, read) - begin(result.data, written);
  return lead < written.size && -lead < read.size;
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
