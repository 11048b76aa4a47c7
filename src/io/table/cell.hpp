// What one cell holds. Every function takes trimmed text.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "indwell/table.hpp"

namespace indwell::io {

/// Whether the cell is empty, or says "NA", "?" or the like. Among numbers and dates, "-" and "None" count
/// too.
bool is_missing(std::string_view text, ColumnKind kind, std::span<const std::string> extra_words = {});

/// A finite number, with at most a sign, one decimal `mark` and an exponent.
std::optional<double> parse_plain_number(std::string_view text, char mark = '.');

/// Also as spreadsheets show numbers: in groups of thousands, with a currency or percent sign, or in
/// brackets.
std::optional<double> parse_number(std::string_view text, char mark);

/// Days since 1970, in UTC, for a date with or without a time. A time alone is a fraction of a day.
std::optional<double> parse_date(std::string_view text, bool day_first);

/// How a column spells its values. A setting decides only the cells that could be read either way.
struct CellFormat {
  std::optional<char> decimal_mark = '.';
  std::optional<bool> day_first = {};
};

struct Reading {
  std::optional<double> value;
  /// The cell has two meanings, as "1,234" and "01/02/2024" do, and the format does not say which.
  bool ambiguous = false;
};

Reading read_cell(std::string_view text, ColumnKind kind, const CellFormat& format);

/// The origin that lets float32 keep the differences among `numbers`: zero, unless they crowd far from it.
double choose_origin(std::span<const double> numbers);

}  // namespace indwell::io
