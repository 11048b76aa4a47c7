// Copies values into the layouts that tiles read. For kernels.simd.cpp only.
#pragma once

#include "matmul/cpu/planes.hpp"

namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL {

/// Panels of `width` columns, a multiple of the lanes, each of which holds its rows one after another.
struct Panels {
  float* data;
  int width;
  Index step;  ///< from one to the next
};

/// Copies the first `Vectors` of each row, and asks for the same of the rows that come soon.
template <int Vectors>
INDWELL_PORTABLE void copy_vectors(Input source, int rows, float* target, int step) {
  constexpr int ahead = 8;
  for (int row = 0; row < rows; ++row) {
    const float* values = source.data + row * source.row_step;
    INDWELL_UNROLL for (int col = 0; col < Vectors * lanes; col += lanes) {
      if (col % line == 0) prefetch<2>(values, ahead * source.row_step + col);
      Vec::load(values + col).store(target + row * step + col);
    }
  }
}

/// A few rows at a time go to all panels, so that the source is read along its rows.
inline void pack_rows(Input source, int rows, int cols, Panels panels) {
  const int band = cols <= panels.width ? rows : 4;
  for (int top = 0; top < rows; top += band) {
    const int height = piece(top, rows, band);
    for (int first = 0, panel = 0; first < cols; first += panels.width, ++panel) {
      const Input from{source.data + (top * source.row_step + first), source.row_step};
      float* target = panels.data + (panel * panels.step + top * panels.width);
      const int count = piece(first, cols, panels.width);
      int col = 0;
      for (; col + usual_width * lanes <= count; col += usual_width * lanes)
        copy_vectors<usual_width>(from.from(0, col), height, target + col, panels.width);
      for (; col + lanes <= count; col += lanes)
        copy_vectors<1>(from.from(0, col), height, target + col, panels.width);
      for (int row = 0; col < count && row < height; ++row)
        Vec::load(from.at(row, col), count - col).store(target + row * panels.width + col);
    }
  }
}

/// Up to a vector's worth of columns, value by value.
inline void gather(Input source, int rows, int cols, float* target, int step) {
  for (int row = 0; row < rows; ++row) {
    Vec(0).store(target + row * step);
    for (int col = 0; col < cols; ++col) target[row * step + col] = *source.at(row, col);
  }
}

/// Up to a vector's worth of rows and of columns, which lie by columns.
inline void transpose_part(Input source, int rows, int cols, float* target, int step) {
  Vec square[lanes];
  INDWELL_UNROLL for (int j = 0; j < lanes; ++j) {
    square[j] = j >= cols       ? Vec(0)
                : rows == lanes ? Vec::load(source.at(0, j))
                                : Vec::load(source.at(0, j), rows);
  }
  transpose(square);
  INDWELL_UNROLL for (int i = 0; i < lanes; ++i) {
    if (i < rows) square[i].store(target + i * step);
  }
}

/// For columns of `Rows` values that follow each other with no gap, as points in space do.
template <int Rows>
void pack_records(Input source, int cols, Panels panels) {
  for (int first = 0; first < cols; first += panels.width, panels.data += panels.step) {
    const int count = piece(first, cols, panels.width);
    int col = 0;
    for (; col + lanes <= count; col += lanes) {
      Vec fields[Rows];
      load_fields(source.data + (first + col) * Rows, fields);
      INDWELL_UNROLL for (int i = 0; i < Rows; ++i) fields[i].store(panels.data + i * panels.width + col);
    }
    if (col < count) gather(source.from(0, first + col), Rows, count - col, panels.data + col, panels.width);
  }
}

/// Copies values of any layout, and fills each row's last vector with zeros.
inline void pack(Input source, int rows, int cols, Panels panels) {
  if (source.col_step == 1) return pack_rows(source, rows, cols, panels);
  if (source.row_step == 1 && source.col_step == rows && cols >= lanes) {
    if (rows == 2) return pack_records<2>(source, cols, panels);
    if (rows == 3) return pack_records<3>(source, cols, panels);
    if (rows == 4) return pack_records<4>(source, cols, panels);
  }
  for (int first = 0; first < cols; first += panels.width, panels.data += panels.step) {
    for (int col = first; col < first + piece(first, cols, panels.width); col += lanes) {
      float* target = panels.data + (col - first);
      const int count = piece(col, cols, lanes);
      if (source.row_step != 1 || piece(0, rows, lanes) * count < 2 * lanes) {
        gather(source.from(0, col), rows, count, target, panels.width);
        continue;
      }
      int row = 0;
      for (; count == lanes && row + lanes <= rows; row += lanes) {
        const float* square = source.at(row, col);
        INDWELL_UNROLL for (int j = 0; j < lanes; ++j) prefetch<2>(square, (lanes + j) * source.col_step);
        simd::transpose_square(square, source.col_step, target + row * panels.width, panels.width);
      }
      for (; row < rows; row += lanes)
        transpose_part(source.from(row, col), piece(row, rows, lanes), count, target + row * panels.width,
                       panels.width);
    }
  }
}

/// The step between packed rows of `cols` values: whole cache lines, and an odd number of them, so that the
/// rows fall in different sets of the cache.
INDWELL_PORTABLE int packed_step(int cols) { return (ceil_div(cols, line) | 1) * line; }

inline Input packed_by_rows(Input source, int rows, int cols, float* target) {
  pack(source, rows, cols, {target, packed_step(cols), 0});
  return {target, packed_step(cols)};
}

}  // namespace indwell::product::cpu::inline INDWELL_SIMD_LEVEL
