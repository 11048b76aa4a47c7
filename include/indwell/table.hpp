#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "indwell/device.hpp"
#include "indwell/matrix.hpp"

namespace indwell {

/// A date is a number of days since 1970-01-01.
enum class ColumnKind : std::uint8_t { number, date, text };

/// One column, at four bytes a row.
struct Column {
  /// The value of a text cell whose word did not fit in `words`, as happens with ids and free text.
  static constexpr float unlisted = -1;

  std::string name;
  ColumnKind kind = ColumnKind::number;
  /// NaN if the cell is missing. Otherwise its distance from `origin`, or its word's position in `words`.
  std::vector<float> values;
  /// Keeps the digits of values that lie close together and far from zero, such as timestamps.
  double origin = 0;
  std::vector<std::string> words;

  [[nodiscard]] double number(std::size_t row) const { return origin + values[row]; }
};

/// Columns of equal length.
struct Table {
  std::vector<Column> columns;
  /// False if there was no header: the names are then "column 1", "column 2" and so on.
  bool named = true;
  /// What messages call this table.
  std::string source = "the table";
  /// How a file was understood, such as "semicolons, decimal commas, 2 title lines".
  std::string layout;

  /// An unnamed table with a copy of `numbers`, in which NaN means missing.
  static Table from_matrix(MatrixView numbers, void* stream = nullptr);
  /// Appends a column. NaN means missing.
  void add_numbers(std::string name, std::span<const double> cells);
  /// Appends a column. "", "NA", "?" and the like mean missing. A model that expects numbers or dates in this
  /// column reads them from the text.
  void add_text(std::string name, std::span<const std::string> cells);

  [[nodiscard]] std::size_t rows() const;
};

/// Settles what a file leaves ambiguous. Whatever is not set is worked out from the file.
struct ReadOptions {
  /// A space stands for any run of spaces and tabs.
  std::optional<char> separator = {};
  /// '.' or ','.
  std::optional<char> decimal_mark = {};
  std::optional<bool> header = {};
  /// Whether 01/02/2024 is the first of February.
  std::optional<bool> day_first = {};
  /// Words that mean a missing value, besides the usual ones.
  std::vector<std::string> missing = {};
};

/// Reads delimited UTF-8 text or a .npy array, from a file or a pipe; "-" is standard input.
Table read_table(const std::filesystem::path& path, const ReadOptions& options = {},
                 const RunOptions& run = {});

}  // namespace indwell
