#include "io/table/columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <unordered_map>

#include "core/placement.hpp"
#include "indwell/error.hpp"
#include "io/table/text.hpp"
#include "io/table/word_index.hpp"

namespace indwell::io {
namespace {

[[noreturn]] void fail_at(std::size_t row, std::string_view source, std::string_view cell,
                          const Column& column, std::string_view why) {
  throw InputError(fmt::format("row {} of {} has {} in column {}, {}", row + 1, source, shown(cell),
                               shown(column.name), why));
}

}  // namespace

std::string default_name(std::size_t position) { return fmt::format("column {}", position + 1); }

void append_numbers(Column& column, std::span<const double> cells, std::string_view source) {
  for (const double cell : cells) {
    if (std::abs(cell) > FLT_MAX) {
      fail_at(column.values.size(), source, fmt::to_string(cell), column,
              "which is infinite or too large for float32; correct it, or make it NaN");
    }
    column.values.push_back(static_cast<float>(cell - column.origin));
  }
}

Column to_numbers(const Column& text, ColumnKind kind, const CellFormat& format, std::string_view source) {
  std::vector<Reading> readings;
  std::vector<double> numbers;
  for (const std::string& word : text.words) {
    readings.push_back(is_missing(word, kind) ? Reading{NAN} : read_cell(word, kind, format));
    numbers.push_back(readings.back().value.value_or(NAN));
  }
  Column column{text.name, kind, {}, choose_origin(numbers), {}};
  column.values.reserve(text.values.size());
  for (const float value : text.values) {
    if (value == Column::unlisted) {
      throw InputError(
          fmt::format("column {} of {} was read as free text; give it as numbers", shown(text.name), source));
    }
    double number = NAN;
    if (!std::isnan(value)) {
      const auto word = static_cast<std::size_t>(value);
      if (!readings[word].value) {
        const char* why = readings[word].ambiguous
                              ? "which could be read in two ways; write it as in 1234.5 or 2024-02-01"
                          : kind == ColumnKind::date ? "which is not a date; correct it"
                                                     : "which is not a number; correct it";
        fail_at(column.values.size(), source, text.words[word], text, why);
      }
      number = numbers[word];
    }
    append_numbers(column, {&number, 1}, source);
  }
  return column;
}

Column to_words(const Column& numbers) {
  Column column{numbers.name, ColumnKind::text, numbers.values, 0, {}};
  std::unordered_map<float, float> listed;
  for (float& value : column.values) {
    if (std::isnan(value)) continue;
    const auto [entry, is_new] = listed.try_emplace(value, static_cast<float>(listed.size()));
    if (is_new) {
      const double number = numbers.origin + value;
      column.words.push_back(number == std::floor(number) ? fmt::to_string(number)
                                                          : fmt::to_string(static_cast<float>(number)));
    }
    value = entry->second;
  }
  return column;
}

void blank_out(Column& column, std::span<const std::string> words) {
  if (column.kind != ColumnKind::text) {
    for (const std::string& word : words) {
      if (const auto number = parse_plain_number(word))
        std::ranges::replace(column.values, static_cast<float>(*number - column.origin), NAN);
    }
    return;
  }
  std::vector<bool> blank;
  blank.reserve(column.words.size());
  for (const std::string& word : column.words) blank.push_back(is_missing(word, ColumnKind::text, words));
  std::ranges::replace_if(
      column.values, [&](float value) { return value >= 0 && blank[static_cast<std::size_t>(value)]; }, NAN);
}

}  // namespace indwell::io

namespace indwell {
namespace {

void add(Table& table, Column column) {
  if (!table.columns.empty() && column.values.size() != table.rows()) {
    throw InputError(fmt::format("column {} has {} where {} has {}; give columns of one length",
                                 io::shown(column.name), io::counted(column.values.size(), "row"),
                                 table.source, table.rows()));
  }
  table.columns.push_back(std::move(column));
}

}  // namespace

std::size_t Table::rows() const {
  // A column that a reader was told to pass over has no values.
  const auto read =
      std::ranges::find_if(columns, [](const Column& column) { return !column.values.empty(); });
  return read == columns.end() ? 0 : read->values.size();
}

Table Table::from_matrix(MatrixView numbers, void* stream) {
  const Placed placed(numbers, Device::cpu(), stream);
  const auto rows = static_cast<std::size_t>(numbers.rows), width = static_cast<std::size_t>(numbers.cols);
  Table table;
  table.named = false;
  std::vector<double> cells(rows);
  for (std::size_t i = 0; i < width; ++i) {
    for (std::size_t row = 0; row < rows; ++row) cells[row] = placed.view().data[row * width + i];
    Column& column = table.columns.emplace_back();
    column.name = io::default_name(i);
    column.values.reserve(rows);
    io::append_numbers(column, cells, table.source);
  }
  return table;
}

void Table::add_numbers(std::string name, std::span<const double> cells) {
  Column column{std::move(name), ColumnKind::number, {}, io::choose_origin(cells), {}};
  column.values.reserve(cells.size());
  io::append_numbers(column, cells, source);
  add(*this, std::move(column));
}

void Table::add_text(std::string name, std::span<const std::string> cells) {
  Column column{std::move(name), ColumnKind::text, {}, 0, {}};
  io::WordIndex index;
  for (const std::string& cell : cells) {
    const std::string_view word = io::trim(cell);
    if (io::is_missing(word, ColumnKind::text)) {
      column.values.push_back(NAN);
      continue;
    }
    const std::uint32_t number = index.find(word, column.words.size() < 1 << 24, [&](std::uint32_t i) {
      return std::string_view(column.words[i]);
    });
    if (number == column.words.size()) column.words.emplace_back(word);
    column.values.push_back(number == io::WordIndex::absent ? Column::unlisted : static_cast<float>(number));
  }
  add(*this, std::move(column));
}

}  // namespace indwell
