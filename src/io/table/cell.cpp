#include "io/table/cell.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "io/table/text.hpp"

namespace indwell::io {
namespace {

/// Removes `affix` from either end of `text`, if it is there.
bool strip(std::string_view& text, std::string_view affix) {
  const std::size_t size = text.size();
  if (text.starts_with(affix)) {
    text.remove_prefix(affix.size());
  } else if (text.ends_with(affix)) {
    text.remove_suffix(affix.size());
  }
  text = trim(text);
  return text.size() < size;
}

/// Reads "1,234,567.5", "1 234,5", "1'234" and India's "12,34,567".
std::optional<double> parse_grouped(std::string_view text, char mark) {
  const std::size_t first = text.find_first_not_of("0123456789");
  if (first == 0 || first > 3 || text[0] == '0') return std::nullopt;
  const char gap = text[first];
  if (gap == mark || std::string_view(".,' ").find(gap) == std::string_view::npos) return std::nullopt;
  std::string digits(text.substr(0, first));
  std::size_t group = 0;
  for (text.remove_prefix(first); text.starts_with(gap); text.remove_prefix(group + 1)) {
    group = std::min(text.find_first_not_of("0123456789", 1), text.size()) - 1;
    if (group != 3 && (group != 2 || gap != ',')) return std::nullopt;
    digits += text.substr(1, group);
  }
  return group == 3 ? parse_plain_number(digits.append(text), mark) : std::nullopt;
}

/// Reads `text` with the setting that the format prefers, or else with the other one.
template <class Setting, class Parse>
Reading read_either_way(std::optional<Setting> preferred, Setting one, Setting other, Parse parse) {
  if (preferred == other) std::swap(one, other);
  const std::optional<double> first = parse(one);
  if (first && preferred) return {first};
  const std::optional<double> second = parse(other);
  if (first && second && *first != *second) return {std::nullopt, true};
  return {first ? first : second};
}

}  // namespace

bool is_missing(std::string_view text, ColumnKind kind, std::span<const std::string> extra_words) {
  constexpr std::string_view anywhere[] = {"",     "na",   "?",    "nan", "n/a",
                                           "null", "#n/a", "<na>", "\\n", "n.a."};
  constexpr std::string_view among_numbers[] = {"none", "nat", "-nan", "-", "--", ".", "..", "–", "—"};
  const auto is_it = [&](std::string_view word) { return spells(text, word); };
  if (text.size() <= 4 && (std::ranges::any_of(anywhere, is_it) ||
                           (kind != ColumnKind::text && std::ranges::any_of(among_numbers, is_it)))) {
    return true;
  }
  return std::ranges::any_of(extra_words, [&](const std::string& word) {
    const std::optional<double> number = parse_plain_number(word);
    return number ? number == parse_plain_number(text) || number == parse_plain_number(text, ',')
                  : fold(word) == fold(text);
  });
}

std::optional<double> parse_plain_number(std::string_view text, char mark) {
  const fast_float::parse_options options(fast_float::chars_format::general, mark);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;

  const auto result = fast_float::from_chars_advanced(text.begin(), text.end(), value, options);
  // Underflow is reported as an error, with the right value: zero.
  const bool good =
      result.ec != std::errc::invalid_argument && result.ptr == text.end() && std::isfinite(value);
  return good ? std::optional(value) : std::nullopt;
}

std::optional<double> parse_number(std::string_view text, char mark) {
  if (const auto plain = parse_plain_number(text, mark)) return plain;
  // Only a currency, as in "R$5" and "USD 5", starts a number with a letter.
  const bool is_word = !text.empty() && (text[0] | 32) >= 'a' && (text[0] | 32) <= 'z' &&
                       text.substr(0, 4).find_first_of("$ \xC2") == std::string_view::npos;
  if (text.size() > 64 || is_word) return std::nullopt;
  const std::string folded = fold(text);
  text = folded;
  const bool bracketed = text.starts_with('(') && text.ends_with(')');
  if (bracketed) text = text.substr(1, text.size() - 2);
  bool negative = bracketed || strip(text, "-");
  const double divisor = text.ends_with('%') && strip(text, "%") ? 100 : 1;
  for (const std::string_view currency :
       {"r$", "us$", "$", "€", "£", "¥", "₹", "usd", "eur", "gbp", "chf", "kr", "zł"}) {
    if (strip(text, currency)) negative = negative || strip(text, "-");
  }
  if (text.empty() || text[0] == '-') return std::nullopt;
  if (text[0] == '+' && !negative) text.remove_prefix(1);
  std::optional<double> value = parse_plain_number(text, mark);
  if (!value) value = parse_grouped(text, mark);
  if (value) *value = (negative ? -*value : *value) / divisor;
  return value;
}

Reading read_cell(std::string_view text, ColumnKind kind, const CellFormat& format) {
  if (kind == ColumnKind::date) {
    return read_either_way(format.day_first, true, false,
                           [&](bool order) { return parse_date(text, order); });
  }
  return read_either_way(format.decimal_mark, '.', ',', [&](char mark) { return parse_number(text, mark); });
}

double choose_origin(std::span<const double> numbers) {
  std::vector<double> sorted;
  for (std::size_t i = 0; i < numbers.size() && sorted.size() < 100; ++i) {
    if (std::isfinite(numbers[i])) sorted.push_back(numbers[i]);
  }
  if (sorted.empty()) return 0;
  std::ranges::sort(sorted);
  const std::size_t tenth = sorted.size() / 10;
  const double median = sorted[sorted.size() / 2], spread = sorted[sorted.size() - 1 - tenth] - sorted[tenth];
  return spread < std::abs(median) / 1024 && std::abs(median) < 1e30 ? median : 0;
}

}  // namespace indwell::io
