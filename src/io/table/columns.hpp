// Making columns, and turning one kind into another. Messages call the column's table `source`.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "indwell/table.hpp"
#include "io/table/cell.hpp"

namespace indwell::io {

/// Refuses infinities; NaN means missing.
void append_numbers(Column& column, std::span<const double> cells, std::string_view source);

/// Reads a text column's words as numbers or dates.
Column to_numbers(const Column& text, ColumnKind kind, const CellFormat& format, std::string_view source);

/// Lists a number column's different values as words: "1", not "1.0".
Column to_words(const Column& numbers);

/// "column 1" for position 0.
std::string default_name(std::size_t position);

/// Makes missing the cells that hold one of `words`, or the number that it spells.
void blank_out(Column& column, std::span<const std::string> words);

}  // namespace indwell::io
