// Decides, from a sample of its cells, what each column holds.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "indwell/table.hpp"
#include "io/table/cell.hpp"
#include "io/table/scanner.hpp"

namespace indwell::io {

/// How a column will be read. A caller that knows better may change this before it is.
struct ColumnPlan {
  std::string name;
  bool wanted = true;
  /// Absent while every cell so far is missing.
  std::optional<ColumnKind> kind = {};
  CellFormat format = {};
  std::optional<double> origin = {};
  /// Keeps every cell as a word, even a number, once it is known to be one. Labels need this.
  bool keep_spelling = false;
  /// Words that are listed, however many others come first.
  std::vector<std::string> known_words = {};
  /// Different values in the sample.
  std::size_t distinct = 0;
  /// If the sample made this a text column: the line where that sample began.
  std::int64_t text_since = 0;

  /// Overrules the sample.
  void insist_on(ColumnKind known) {
    wanted = true;
    kind = known;
    text_since = 0;
  }

  [[nodiscard]] bool stores_words() const { return keep_spelling || kind == ColumnKind::text; }
};

/// Rows from which to plan.
class Sample {
 public:
  Sample(std::vector<Record> records, char separator, const ReadOptions& options);

  /// Fills in whatever `plan` leaves open, if the sample has a value in that column.
  void complete(ColumnPlan& plan, std::size_t column) const;
  /// The decimal mark that most cells show, if any does.
  [[nodiscard]] std::optional<char> decimal_mark() const { return shared_.decimal_mark; }

 private:
  [[nodiscard]] std::vector<std::string_view> cells(std::size_t column) const;

  std::vector<Record> records_;
  const ReadOptions& options_;
  /// For columns whose own cells do not say.
  CellFormat shared_;
};

}  // namespace indwell::io
