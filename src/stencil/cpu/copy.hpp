// Copies between any two layouts.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/threads.hpp"
#include "stencil/cpu/kernels.hpp"
#include "stencil/job.hpp"

namespace indwell::stepping::cpu {

template <class Value>
struct Sheet {
  Value* data;
  Index row_stride, column_stride;

  Value& operator()(Index row, Index column) const { return data[row * row_stride + column * column_stride]; }
  [[nodiscard]] Sheet transposed() const { return {data, column_stride, row_stride}; }
};

/// Quick if `from` runs across rows and `to` along them. Each cache line is visited once, through a buffer,
/// as strides that are powers of two let only a few lines stay in the cache.
template <class Value>
void transpose_sheet(Sheet<const Value> from, Sheet<Value> to, Index rows, Index columns) {
  constexpr Index side = 256 / sizeof(Value);
  Value square[side][side];
  for (Index top = 0; top < rows; top += side) {
    for (Index left = 0; left < columns; left += side) {
      const Index height = std::min(side, rows - top), width = std::min(side, columns - left);
      for (Index j = 0; j < width; ++j) {
        for (Index i = 0; i < height; ++i) square[j][i] = from(top + i, left + j);
      }
      for (Index i = 0; i < height; ++i) {
        for (Index j = 0; j < width; ++j) to(top + i, left + j) = square[j][i];
      }
    }
  }
}

template <class Value>
[[gnu::noinline]] void copy_sheet(Sheet<const Value> from, Sheet<Value> to, Index rows, Index columns) {
  constexpr Index few = 8;
  const auto runs_across = [](auto sheet) {
    return std::abs(sheet.row_stride) < std::abs(sheet.column_stride);
  };
  if (std::min(rows, columns) < few ? columns < rows : runs_across(to)) {
    from = from.transposed();
    to = to.transposed();
    std::swap(rows, columns);
  }
  if (rows >= few && runs_across(from)) return transpose_sheet(from, to, rows, columns);
  for (Index row = 0; row < rows; ++row) {
    if (from.column_stride == 1 && to.column_stride == 1) {
      std::copy_n(&from(row, 0), columns, &to(row, 0));
    } else {
      for (Index column = 0; column < columns; ++column) to(row, column) = from(row, column);
    }
  }
}

/// In boxes, whose sheets span the axes along which each grid's memory runs.
template <class Value>
void copy_grid(Grid<const Value> from, Grid<Value> to, Team& team) {
  constexpr Index box_cells = 1 << 16, box_side = 256;
  if (is_dense(from) && is_dense(to)) from.shape = to.shape = {1, 1, to.size()};
  const auto finest = [](const Extents& strides, int one, int other) {
    return std::abs(strides[one]) < std::abs(strides[other]) ? one : other;
  };
  const int along = finest(to.strides, 0, finest(to.strides, 1, 2));
  const int across = finest(from.strides, (along + 1) % 3, (along + 2) % 3), outer = 3 - along - across;
  const Extents& shape = to.shape;
  const Index width =
      std::min(shape[along], finest(from.strides, across, along) == along ? box_cells : box_side);
  const Index height = std::min({shape[across], box_side, box_cells / width});
  const Index depth = box_cells / (width * height);
  const Index wide = ceil_div(shape[along], width), high = ceil_div(shape[across], height);
  team.for_each(static_cast<int>(wide * high * ceil_div(shape[outer], depth)), [&](int box, int /*member*/) {
    const Index left = box % wide * width, top = box / wide % high * height,
                first = box / wide / high * depth;
    for (Index index = first; index < std::min(first + depth, shape[outer]); ++index) {
      const auto sheet = [&]<class T>(const Grid<T>& grid) {
        const Extents& strides = grid.strides;
        return Sheet<T>{grid.data + index * strides[outer] + top * strides[across] + left * strides[along],
                        strides[across], strides[along]};
      };
      copy_sheet(sheet(from), sheet(to), std::min(height, shape[across] - top),
                 std::min(width, shape[along] - left));
    }
  });
}

}  // namespace indwell::stepping::cpu
