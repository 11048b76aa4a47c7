#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "indwell/model.hpp"
#include "learn/features/rows.hpp"

namespace indwell::features {

/// Turns a table's rows into an estimator's inputs. The preparation and the table must outlive it.
class Encoder {
 public:
  Encoder(const Preparation& preparation, const Table& table, const RunOptions& run);

  [[nodiscard]] Matrix encode(std::span<const std::size_t> rows) const;
  [[nodiscard]] Matrix encode(const Rows& rows) const;
  /// A sentence for each column whose `rows` hold categories that the preparation has not seen.
  [[nodiscard]] std::vector<std::string> unseen_notes(const Rows& rows) const;

 private:
  struct Source {
    const Feature* feature;
    const Column* column;
    /// The category of each of the column's words.
    std::vector<int> categories;
    /// And its effects, if it has any.
    std::vector<std::span<const float>> effects;
  };

  void write(std::span<const std::size_t> rows, float* inputs) const;
  void write_feature(const Source& source, std::span<const std::size_t> rows, float* inputs) const;

  std::vector<Source> sources_;
  /// Copies of the columns that are not of their feature's kind.
  std::deque<Column> converted_;
  std::size_t width_;
  const Table& table_;
  const RunOptions& run_;
};

}  // namespace indwell::features
