#pragma once

#include "matmul/cpu/plan.hpp"

namespace indwell::product::cpu {

/// A plan's batch, rows and columns, cut into parts that take about equally long.
class Partition {
 public:
  Partition(const Plan& plan, const Kernels& kernels, int threads);

  [[nodiscard]] int count() const { return batch_.parts * rows_.parts * cols_.parts; }
  /// The most depth that a part should take at once, to end soon enough for `cancelled`.
  [[nodiscard]] std::int64_t stretch() const { return stretch_; }
  /// Part `index`, for the stretch that starts at `depth`.
  [[nodiscard]] Product part(int index, std::int64_t depth) const;

 private:
  struct Cut {
    std::int64_t extent, unit;
    int parts = 1;

    [[nodiscard]] std::int64_t units() const { return ceil_div(extent, unit); }
    [[nodiscard]] std::int64_t start(int part) const;
    [[nodiscard]] double size() const { return static_cast<double>(extent) / parts; }
  };

  bool cut(int factor);

  const Plan& plan_;
  Cut batch_, rows_, cols_;
  std::int64_t stretch_;
};

}  // namespace indwell::product::cpu
