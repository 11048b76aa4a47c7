#pragma once

#include <concepts>
#include <cstdint>

#include "indwell/matrix.hpp"

namespace indwell {

/// A matrix, or a batch of them, anywhere in memory that someone else owns. Value `(row, col)` of matrix
/// `index` is `data[index * batch_stride + row * row_stride + col * col_stride]`. Strides count values, and
/// may be negative or, in an input, zero.
template <class Value>
struct Strided {
  Value* data = nullptr;
  std::int64_t rows = 0, cols = 0;
  std::int64_t row_stride = cols, col_stride = 1;
  std::int64_t batch = 1, batch_stride = rows * cols;
  Device device = Device::cpu();

  [[nodiscard]] constexpr Strided transposed() const {
    return {data, cols, rows, col_stride, row_stride, batch, batch_stride, device};
  }

  /// The `height` x `width` values from (`row`, `col`) on, in each matrix.
  [[nodiscard]] constexpr Strided block(std::int64_t row, std::int64_t col, std::int64_t height,
                                        std::int64_t width) const {
    Value* corner = data + (row * row_stride + col * col_stride);
    return {corner, height, width, row_stride, col_stride, batch, batch_stride, device};
  }

  template <std::same_as<const Value> Readable>
  constexpr operator Strided<Readable>() const {
    return {data, rows, cols, row_stride, col_stride, batch, batch_stride, device};
  }
};

constexpr Strided<const float> strided(MatrixView matrix) {
  return {.data = matrix.data, .rows = matrix.rows, .cols = matrix.cols, .device = matrix.device};
}

inline Strided<float> strided(Matrix& matrix) {
  return {.data = matrix.data(), .rows = matrix.rows(), .cols = matrix.cols(), .device = matrix.device()};
}

/// The least accuracy that a product may have. The looser ones are used only where they are faster, which is
/// in large products on a GPU. All of them add up in float32, and have its range.
enum class Precision : std::uint8_t {
  float32,   ///< as accurate as SGEMM
  tf32,      ///< the operands may be rounded to 11 significant bits
  bfloat16,  ///< the operands may be rounded to 8 significant bits
};

struct MatmulOptions {
  float alpha = 1, beta = 0;
  Precision precision = Precision::float32;
};

/// Sets `c` to `alpha * a * b + beta * c`, and returns the device that did the work.
///
/// As in BLAS, `c` is not read if `beta` is 0, nor are `a` and `b` if `alpha` is. An input with a batch of 1
/// serves every matrix of `c`. `c` may overlap the inputs, but not itself. If all three are on the GPU that
/// does the work, and there is no `run.cancelled`, the call only queues it on `run.stream`, and can be
/// captured in a CUDA graph.
Device matmul(Strided<const float> a, Strided<const float> b, Strided<float> c,
              const MatmulOptions& options = {}, const RunOptions& run = {});

/// The product `a * b`, finished. It lives on the GPU that holds an operand, or else on the host.
Matrix matmul(MatrixView a, MatrixView b, Precision precision = Precision::float32,
              const RunOptions& run = {});

}  // namespace indwell
