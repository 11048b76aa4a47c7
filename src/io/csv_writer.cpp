#include "io/csv_writer.hpp"

#include <fmt/compile.h>

#include "io/table/cell.hpp"
#include "io/table/text.hpp"

namespace indwell::io {
namespace {

bool could_be_formula(std::string_view text) {
  text = trim(text);
  if (text.empty() || std::string_view("=+-@").find(text[0]) == std::string_view::npos) return false;
  // A signed number is a number, and signs alone, as in the labels "+" and "-", compute nothing.
  return text.find_first_not_of("+-") != std::string_view::npos && !parse_plain_number(text, '.') &&
         !parse_plain_number(text, ',');
}

template <class Number>
void write_number(CsvWriter& writer, Number value) {
  char digits[32];
  writer.field({digits, fmt::format_to(digits, FMT_COMPILE("{}"), value)});
}

}  // namespace

std::string csv_field(std::string_view text) {
  std::string field = could_be_formula(text) ? "'" : "";
  // Some spreadsheets split at semicolons and tabs too, which would start a new cell.
  if (!text.empty() && text.find_first_of(",;\t\"\r\n") == std::string_view::npos) return field.append(text);
  field.insert(0, 1, '"');
  for (const char character : text) field.append(character == '"' ? 2 : 1, character);
  return field + '"';
}

void CsvWriter::number(float value) { write_number(*this, value); }
void CsvWriter::number(double value) { write_number(*this, value); }

void CsvWriter::end_row() {
  buffer_.back() = '\n';
  if (buffer_.size() < 1 << 16) return;
  file_.write(buffer_);
  buffer_.clear();
}

void CsvWriter::finish() {
  file_.write(buffer_);
  file_.commit();
}

}  // namespace indwell::io
