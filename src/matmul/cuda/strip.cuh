// How kernels without tiles share out the result.
#pragma once

#include "matmul/cuda/output.cuh"

namespace indwell::product {

/// One place in each of a few neighbouring lines of the result: its rows, or its columns if those are what
/// lies densely. Consecutive strips take consecutive places, and run on from one matrix into the next.
struct Strip {
  static constexpr int height = 4, block_threads = 256;

  INDWELL_PORTABLE static int lines_of(const Output& c) { return c.row_major ? c.rows : c.cols; }
  INDWELL_PORTABLE static int length_of(const Output& c) { return c.row_major ? c.cols : c.rows; }
  static int count(const Output& c, int batch) {
    return batch * ceil_div(lines_of(c), height) * length_of(c);
  }

  __device__ Strip(const Output& c, unsigned index) {
    const unsigned group = index / length_of(c), groups = ceil_div(lines_of(c), height);
    matrix = static_cast<int>(group / groups);
    line = static_cast<int>(group % groups * height);
    place = static_cast<int>(index % length_of(c));
  }

  __device__ __forceinline__ void write(const Output& c, float (&sums)[height]) const {
    product::write(c, matrix, c.row_major ? Walk{line, place, 1, true} : Walk{place, line, 1, false}, sums);
  }

  int matrix, line, place;
};

}  // namespace indwell::product
