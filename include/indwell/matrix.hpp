#pragma once

#include <cstdint>
#include <memory>

#include "indwell/device.hpp"

namespace indwell {

/// Dense row-major float32 values that someone else owns, on the host or on a GPU.
struct MatrixView {
  const float* data = nullptr;
  std::int64_t rows = 0, cols = 0;
  Device device = Device::cpu();

  [[nodiscard]] constexpr std::int64_t size() const { return rows * cols; }
};

/// Owns dense row-major float32 values, on the host or on a GPU. Moves, and does not copy.
class Matrix {
 public:
  Matrix() = default;
  /// The values start uninitialised.
  Matrix(std::int64_t rows, std::int64_t cols, Device device = Device::cpu());
  /// A finished copy of `source` on `device`, made after the work that is queued on `stream`.
  static Matrix copy_of(MatrixView source, Device device = Device::cpu(), void* stream = nullptr);

  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] std::int64_t cols() const { return cols_; }
  [[nodiscard]] std::int64_t size() const { return rows_ * cols_; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] float* data() { return data_.get(); }
  [[nodiscard]] const float* data() const { return data_.get(); }
  /// For host matrices only.
  float& operator()(std::int64_t row, std::int64_t col) { return data()[row * cols_ + col]; }
  float operator()(std::int64_t row, std::int64_t col) const { return data()[row * cols_ + col]; }
  operator MatrixView() const { return {data(), rows_, cols_, device_}; }

 private:
  std::unique_ptr<float, std::function<void(float*)>> data_;
  std::int64_t rows_ = 0, cols_ = 0;
  Device device_ = Device::cpu();
};

}  // namespace indwell
