#pragma once

#include <string>
#include <string_view>

#include "io/file.hpp"

namespace indwell::io {

/// `text` as a CSV field: quoted if need be, and after an apostrophe if a spreadsheet would run it as a
/// formula.
std::string csv_field(std::string_view text);

/// Writes comma-separated rows, cell by cell. Numbers get the fewest digits that read back the same.
class CsvWriter {
 public:
  explicit CsvWriter(OutputFile& file) : file_(file) {}

  void text(std::string_view text) { field(csv_field(text)); }
  /// For what `csv_field` made.
  void field(std::string_view field) { buffer_.append(field).push_back(','); }
  void number(float value);
  void number(double value);
  void end_row();
  /// Writes what is left, and commits the file.
  void finish();

 private:
  OutputFile& file_;
  std::string buffer_;
};

}  // namespace indwell::io
