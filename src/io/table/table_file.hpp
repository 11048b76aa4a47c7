#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "indwell/table.hpp"
#include "io/file.hpp"
#include "io/table/layout.hpp"
#include "io/table/plan.hpp"

namespace indwell::io {

/// Reads a table in two steps, between which the caller can say which columns it wants, and as what.
class TableFile {
 public:
  /// Reads enough to name the columns and plan them.
  TableFile(const std::filesystem::path& path, ReadOptions options, const RunOptions& run,
            const Expectation& expected = {});

  [[nodiscard]] const std::string& name() const { return file_.name(); }
  [[nodiscard]] bool named() const { return table_.named; }
  [[nodiscard]] std::vector<std::string> column_names() const;
  /// The leading columns with no name, or pandas' "Unnamed: 0". They only label the rows, and are left out.
  [[nodiscard]] std::size_t index_columns() const { return index_columns_; }
  /// One for each other column. An array is read whole, as numbers, whatever these say.
  std::span<ColumnPlan> plans() { return std::span(plans_).subspan(index_columns_); }

  /// Has a column for each plan; those that were not wanted have no values. Call it once.
  Table read();
  /// After `read`: a sentence for each kind of line that was skipped, and could have been data.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  void read_array();
  void open_text(const Expectation& expected);

  InputFile file_;
  ReadOptions options_;
  RunOptions run_;
  std::optional<Window> window_;
  char separator_ = ',';
  std::vector<ColumnPlan> plans_;
  std::size_t index_columns_ = 0;
  Table table_;
  std::vector<std::string> notes_;
};

}  // namespace indwell::io
