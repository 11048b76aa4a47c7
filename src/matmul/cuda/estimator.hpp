// How long each kernel would take, and how it must be run to be as accurate as SGEMM.
//
// The times here, in estimator.cpp and in tiles.hpp are an H100's. They are a least-squares fit to the
// logarithms of the measured times of the likely plans for 2,257 random shapes, replayed in graphs. The plan
// that they pick averages 2% slower than the best one.
#pragma once

#include "matmul/cuda/plan.hpp"

namespace indwell::product {

struct TensorKernel {
  Plan::Kernel kernel;
  Precision precision;
  int cols;
  double run_microseconds;
};

inline constexpr TensorKernel tensor_kernels[] = {
    {Plan::Kernel::hopper, Precision::float32, 64, 0.70},
    {Plan::Kernel::hopper, Precision::float32, 128, 1.03},
    {Plan::Kernel::hopper, Precision::tf32, 128, 0.58},
    {Plan::Kernel::hopper, Precision::bfloat16, 256, 0.66},
    {Plan::Kernel::portable, Precision::float32, 64, 1.85},
    {Plan::Kernel::portable, Precision::tf32, 64, 0.9},
};

/// Makes plans for a product, one way round. Numbers of splits are rounded down.
class Estimator {
 public:
  Estimator(const Product& product, gpu::Limits limits, bool transposed)
      : product_(transposed ? product.transposed() : product),
        multiprocessors_(limits.multiprocessors),
        transposed_(transposed) {}

  [[nodiscard]] double tiles(int rows, int cols) const;
  /// The fewest that keep a tensor-core kernel's sums short enough.
  [[nodiscard]] double least_splits(Precision precision) const;

  [[nodiscard]] Plan untiled() const;
  [[nodiscard]] Plan direct(int tile, double splits) const;
  [[nodiscard]] Plan packed(const TensorKernel& kernel, double splits) const;

 private:
  [[nodiscard]] Plan start(Plan::Kernel kernel, int tile, double splits) const;
  /// Where tiles are few, SGEMM splits the depth, and is the more accurate for it.
  [[nodiscard]] bool sgemm_splits() const { return tiles(128, 128) < 1.5 * multiprocessors_; }
  [[nodiscard]] double matrices(const Lines& lines) const { return lines.batch_stride == 0 ? 1 : batch_; }
  [[nodiscard]] double inputs() const { return depth_ * (matrices(a_) * rows_ + matrices(b_) * cols_); }
  /// From 0, if all fits in the L2 cache, to 1.
  [[nodiscard]] double coldness(double splits) const;
  [[nodiscard]] double reading(double splits) const;
  [[nodiscard]] double adding(double splits) const;

  Product product_;
  double multiprocessors_;
  bool transposed_;
  Lines a_ = rows_of(product_.a), b_ = rows_of(product_.b.transposed());
  double rows_ = a_.count, cols_ = b_.count, depth_ = static_cast<double>(product_.depth());
  double batch_ = static_cast<double>(product_.batch()), results_ = batch_ * rows_ * cols_;
  bool row_major_ = is_row_major(product_.c);
  /// 1 if the result's lines start in the middle of sectors.
  double ragged_ = (row_major_ ? b_.count : a_.count) % 8 == 0 ? 0 : 1;
};

}  // namespace indwell::product
