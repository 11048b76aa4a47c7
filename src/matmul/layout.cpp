#include "matmul/layout.hpp"

#include <algorithm>

namespace indwell::product {
namespace {

template <class Value>
Strided<Value> with_axes(Value* data, const std::array<Axis, 3>& axes, Device device) {
  const auto [cols, rows, batch] = axes;
  return {data, rows.extent, cols.extent, rows.stride, cols.stride, batch.extent, batch.stride, device};
}

}  // namespace

Strided<float> without_gaps(const Strided<const float>& x, float* data, Device device) {
  std::array all = axes(x);
  std::int64_t stride = 1;
  for (const int index : inner_to_outer(axes(x))) {
    if (all[index].stride == 0) continue;
    all[index].stride = stride;
    stride *= all[index].extent;
  }
  return with_axes(data, all, device);
}

Copy::Copy(const Strided<const float>& source, const Strided<float>& target) {
  std::array<Axis, 3> read{{{1, 0}, {1, 0}, {1, 0}}};
  std::array written = read;
  int kept = 0;
  for (const int index : inner_to_outer(axes(target))) {
    if (axes(target)[index].reach() == 0) continue;
    read[kept] = axes(source)[index];
    written[kept++] = axes(target)[index];
  }
  from = with_axes(source.data, read, source.device);
  to = with_axes(target.data, written, target.device);
}

void copy_on_cpu(const Copy& copy) {
  const auto [from, to] = copy;
  for (std::int64_t index = 0; index < to.batch; ++index) {
    for (std::int64_t row = 0; row < to.rows; ++row) {
      const float* source = from.data + (index * from.batch_stride + row * from.row_stride);
      float* target = to.data + (index * to.batch_stride + row * to.row_stride);
      if (from.col_stride == 1 && to.col_stride == 1) {
        std::copy_n(source, to.cols, target);
      } else {
        for (std::int64_t col = 0; col < to.cols; ++col)
          target[col * to.col_stride] = source[col * from.col_stride];
      }
    }
  }
}

}  // namespace indwell::product
