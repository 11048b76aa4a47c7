// The matrix product's ladder: from a triple loop to indwell's product, beside cuBLAS.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "indwell/device.hpp"

namespace indwell::bench {

/// An m x k matrix times a k x n one.
struct ProductShape {
  std::int64_t m = 0, k = 0, n = 0;

  [[nodiscard]] double multiply_adds() const {
    return static_cast<double>(m) * static_cast<double>(k) * static_cast<double>(n);
  }
  /// Whether starting a kernel takes about as long as its work.
  [[nodiscard]] bool small() const { return multiply_adds() <= 0x1p25; }
  /// "MxKxN".
  [[nodiscard]] std::string name() const;
};

struct MatmulSettings {
  /// If there are none: ten small shapes, and large ones where a device is quick enough for them.
  std::vector<ProductShape> shapes;
  /// With `auto`, the GPU's rungs run too, if there is one.
  RunOptions run;
};

struct MatmulResult {
  std::string implementation;
  Device device;
  ProductShape shape;
  double seconds = 0;  ///< for one warm call, with the data on the device
  double error = 0;    ///< the norm of the difference from float64, over the norm of the product
  /// Whether each compared value is as near to float64 as float32's roundings allow.
  bool correct = false;
  /// cuBLAS's time over this one's, if cuBLAS ran.
  std::optional<double> against_cublas = {};

  [[nodiscard]] double gflops() const { return 2e-9 * shape.multiply_adds() / seconds; }
};

struct MatmulReporter {
  std::function<void(const MatmulResult&)> result;
  /// Told what is left out, and why.
  std::function<void(const std::string&)> skipped;
};

/// Throws unless each shape can be run.
void check_shapes(const std::vector<ProductShape>& shapes);

void matmul_ladder(const MatmulSettings& settings, const MatmulReporter& report);

/// Only indwell's rung, on `run.device`.
MatmulResult time_matmul(ProductShape shape, const RunOptions& run);

}  // namespace indwell::bench
