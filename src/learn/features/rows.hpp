#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace indwell::features {

/// Some of a table's rows, at one bit a row.
class Rows {
 public:
  explicit Rows(std::size_t table_rows = 0, bool all = true)
      : chosen_(table_rows, all), size_(all ? table_rows : 0) {}

  [[nodiscard]] std::size_t size() const { return size_; }

  void set(std::size_t row, bool chosen) {
    size_ = size_ + chosen - chosen_[row];
    chosen_[row] = chosen;
  }

  template <class Body>
  void for_each(Body body) const {
    const std::size_t end = chosen_.size();
    if (size_ == end) {
      for (std::size_t row = 0; row < end; ++row) body(row);
    } else {
      for (std::size_t row = 0; row < end; ++row) {
        if (chosen_[row]) body(row);
      }
    }
  }

  /// Calls `body(rows, done)` with `most` row numbers at a time, and the count of those before them.
  template <class Body>
  void for_blocks(std::size_t most, Body body) const {
    std::vector<std::size_t> block;
    std::size_t done = 0;
    for_each([&](std::size_t row) {
      block.push_back(row);
      if (block.size() < std::min(most, size_ - done)) return;
      body(block, done);
      done += block.size();
      block.clear();
    });
  }

 private:
  std::vector<bool> chosen_;
  std::size_t size_;
};

}  // namespace indwell::features
