#include "io/table/piece.hpp"

#include <fast_float/fast_float.h>
#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "io/table/short_decimal.hpp"

namespace indwell::io {
namespace {

/// A decimal mark that no UTF-8 text holds.
constexpr char whole_numbers = '\xFF';

/// Returns where a plain number that float32 can hold ends, or null.
[[gnu::flatten, gnu::noinline]] const char* read_any_decimal(const char* text, const char* limit, char mark,
                                                             double& number) {
  const fast_float::parse_options options(fast_float::chars_format::general, mark);
  const auto [end, error] = fast_float::from_chars_advanced(text, limit, number, options);
  return error == std::errc() && std::abs(number) <= FLT_MAX ? end : nullptr;
}

}  // namespace

std::string explain_unreadable(std::string_view cell, ColumnKind kind, const Reading& reading) {
  const bool is_date = kind == ColumnKind::date;
  if (reading.ambiguous) {
    return is_date
               ? "which could have the day or the month first; pass --dates day-first or --dates month-first"
               : "whose mark could show decimals or thousands; pass --decimal point or --decimal comma";
  }
  const std::string_view size = cell.substr(cell.starts_with('-') || cell.starts_with('+'));
  if (reading.value || spells(size, "inf") || spells(size, "infinity")) {
    return "which is infinite or too large for float32; correct it, or name it in --missing";
  }
  return fmt::format(
      "which is not a {}; correct it, name it in --missing, or fit with the column in --categorical or "
      "--drop",
      is_date ? "date" : "number");
}

void Piece::parse(std::string_view text, const char* limit, char separator, std::span<const ColumnPlan> plans,
                  const ReadOptions& options) {
  plans_ = plans;
  options_ = &options;
  shortcuts_.clear();
  for (const ColumnPlan& plan : plans) {
    const bool plain = plan.wanted && plan.kind == ColumnKind::number && !plan.keep_spelling &&
                       plan.format.decimal_mark != separator &&
                       std::ranges::none_of(options.missing, [](const std::string& word) {
                         return parse_plain_number(word, '.') || parse_plain_number(word, ',');
                       });
    shortcuts_.push_back(
        {plan.origin.value_or(0), plain ? plan.format.decimal_mark.value_or(whole_numbers) : '\0'});
  }
  words_.assign(plans.size(), {});
  // A field takes at least a byte. An odd number of cache lines keeps the columns in different cache sets.
  const std::size_t stride =
      ((static_cast<std::size_t>(limit - text.data()) / plans.size() + 18) / 16 | 1) * 16;
  if (stride > stride_) {
    stride_ = stride;
    values_ = std::make_unique_for_overwrite<float[]>(stride * plans.size());
  }

  rows_ = 0;
  obstacle = Obstacle::none;
  Scanner scanner(text, separator);
  const char* start = scanner.at;
  for (; start < limit; start = scanner.at) {
    if (skip_filler(scanner)) continue;
    if (!parse_record(scanner) || scanner.unclosed || scanner.misquoted) {
      explain_failure(Scanner({start, scanner.end()}, separator));
      break;
    }
    ++rows_;
  }
  parsed = {text.begin(), start};
}

bool Piece::skip_filler(Scanner& scanner) {
  const char* const start = scanner.at;
  const char first = start[start[0] == '"'];
  if (static_cast<unsigned char>(first) > '#' && first != '`' && !scanner.ends_field(first)) return false;
  scanner.read_record(record_);
  if (!scanner.unclosed && is_filler(record_, plans_.size())) return true;
  scanner.at = start;
  return false;
}

/// Reads a plain number that fills its field, without first looking for the field's end.
inline bool Piece::take_number(Scanner& scanner, Shortcut& shortcut, float& value) {
  if (shortcut.mark == 0) return false;
  if (*scanner.at == ' ') scanner.skip_blanks();
  double number = 0;
  const char* end = nullptr;
  const bool may_be_short = shortcut.long_numbers < 32 && scanner.end() - scanner.at >= short_decimal_reach;
  if (may_be_short) end = read_short_decimal(scanner.at, shortcut.mark, number);
  if (end == nullptr || !scanner.ends_field(*end)) {
    end = read_any_decimal(scanner.at, scanner.end(), shortcut.mark, number);
    if (end == nullptr || !scanner.ends_field(*end)) return false;
    ++shortcut.long_numbers;
  }
  scanner.at = end;
  value = static_cast<float>(number - shortcut.origin);
  return true;
}

bool Piece::parse_record(Scanner& scanner) {
  const std::size_t width = shortcuts_.size(), stride = stride_;
  float* value = &values_[rows_];
  bool more = true;
  for (std::size_t column = 0; column < width; ++column, value += stride) {
    if (!more) return false;
    if (!take_number(scanner, shortcuts_[column], *value) && !parse_field(scanner.field(), column, *value))
      return false;
    more = scanner.next_field();
  }
  for (; more; more = scanner.next_field()) {
    if (!scanner.field().text.empty()) return false;
  }
  return true;
}

bool Piece::parse_field(Field field, std::size_t column, float& value) {
  const ColumnPlan& plan = plans_[column];
  if (!plan.wanted) return true;
  if (!plan.kind) {
    value = NAN;
    if (is_missing(field.text, ColumnKind::number, options_->missing)) return true;
    obstacle = Obstacle::unplanned_column;
    return false;
  }
  if (!plan.stores_words()) return parse_value(field.text, plan, value);

  Words& words = words_[column];
  const std::uint32_t number =
      words.index.find(field.text, true, [&](std::uint32_t i) { return words.fields[i].text; });
  if (number == words.fields.size()) {
    if (!is_utf8(field.text)) {
      return fail(fmt::format("has {} in column {}, which is not UTF-8 text; save the file as CSV in UTF-8",
                              shown(field.text), shown(plan.name)));
    }
    if (plan.kind != ColumnKind::text && !parse_value(field.text, plan, value)) return false;
    words.fields.push_back(field);
  }
  value = static_cast<float>(number);
  return true;
}

bool Piece::parse_value(std::string_view text, const ColumnPlan& plan, float& value) {
  const ColumnKind kind = plan.kind.value_or(ColumnKind::number);
  value = NAN;
  if (is_missing(text, kind, options_->missing)) return true;
  const Reading reading = read_cell(text, kind, plan.format);
  if (!reading.value || std::abs(*reading.value) > FLT_MAX) {
    return fail(fmt::format("has {} in column {}, {}", shown(text), shown(plan.name),
                            explain_unreadable(text, kind, reading)));
  }
  value = static_cast<float>(*reading.value - plan.origin.value_or(0));
  return true;
}

bool Piece::fail(std::string what) {
  obstacle = Obstacle::mistake;
  problem = std::move(what);
  return false;
}

/// Looks at the whole record again, as a fault in its shape is the likely cause of any in its cells.
void Piece::explain_failure(Scanner scanner) {
  scanner.read_record(record_);
  std::size_t fields = record_.fields.size();
  while (fields > plans_.size() && record_.fields[fields - 1].text.empty()) --fields;
  if (scanner.unclosed) {
    obstacle = Obstacle::open_quote;
  } else if (scanner.misquoted) {
    fail("opens a quote that its field does not close; close or remove it");
  } else if (fields != plans_.size()) {
    fail(fmt::format(
        "has {} where the table has {}; {}", counted(fields, "field"), counted(plans_.size(), "column"),
        fields < plans_.size() ? "complete or remove the row, or copy the file again if it is truncated"
                               : "remove the extra ones, or quote the text that holds a separator"));
  }
}

}  // namespace indwell::io
