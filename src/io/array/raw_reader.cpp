#include <fast_float/fast_float.h>

#include <algorithm>
#include <charconv>

#include "core/threads.hpp"
#include "io/array/raw.hpp"
#include "io/array/raw_text.hpp"
#include "io/table/short_decimal.hpp"

namespace indwell::io {
namespace {

template <class Value>
std::errc parse_ascii(std::string_view word, Value& value) {
  if (word.starts_with('+') && !word.starts_with("+-")) word.remove_prefix(1);
  const auto [end, error] = fast_float::from_chars(word.begin(), word.end(), value);
  return end == word.end() ? error : std::errc::invalid_argument;
}

/// `number` is well formed.
Digits digits_of(std::string_view number) {
  int shown = 0, places = 0, exponent = 0;
  bool after_point = false;
  const char* at = number.begin();
  for (; at < number.end() && *at != 'e' && *at != 'E'; ++at) {
    if (*at == 'n' || *at == 'N') return {};  // "inf" or "nan"
    after_point = after_point || *at == '.';
    places += after_point && is_digit(*at);
    shown += is_digit(*at) && (shown > 0 || *at != '0');
  }
  const bool has_exponent = at < number.end();
  if (has_exponent) std::from_chars(at + 1 + (at[1] == '+'), number.end(), exponent);
  return {.decimals = places - std::clamp(exponent, -400, 400),
          .significant = shown,
          .fractions = places > 0 || exponent < 0,
          .scientific = shown == 0 || (has_exponent && places > 0)};
}

struct Findings {
  Digits digits = {};
  std::int64_t underflows = 0;
  /// The first word that could not be read.
  std::string_view fault = {};
  bool too_large = false;
};

/// Reads the number that starts `text`, if it is an everyday one, and returns its end; else null.
template <class Value>
const char* read_quickly(std::string_view text, Value& value) {
  double number = 0;
  const char* end =
      std::ssize(text) > short_decimal_reach ? read_short_decimal(text.begin(), '.', number) : nullptr;
  if (end != nullptr && is_gap(*end)) {
    value = static_cast<Value>(number);
    return end;
  }
  const auto result = fast_float::from_chars(text.begin(), text.end(), value);
  return result && (result.ptr == text.end() || is_gap(*result.ptr)) ? result.ptr : nullptr;
}

template <class Value>
Findings parse_piece(std::string_view text, Value* values) {
  Findings findings;
  for (;; ++values) {
    while (!text.empty() && is_gap(text[0])) text.remove_prefix(1);
    if (text.empty()) return findings;
    std::string_view word;
    if (const char* end = read_quickly(text, *values)) {
      word = {text.begin(), end};
      text.remove_prefix(word.size());
    } else {
      word = take_word(text);
      const std::errc error = parse_word(word, *values);
      const bool out_of_range = error == std::errc::result_out_of_range;
      if (error == std::errc::invalid_argument || (out_of_range && *values != 0))
        return {.fault = word, .too_large = out_of_range};
      findings.underflows += out_of_range;
    }
    if constexpr (std::same_as<Value, double>) findings.digits.add(digits_of(word));
  }
}

}  // namespace

template <class Value>
std::errc parse_word(std::string_view word, Value& value) {
  const std::errc error = parse_ascii(word, value);
  // Word processors have their own minus signs.
  return error == std::errc::invalid_argument && word.size() < 64 ? parse_ascii(fold(word), value) : error;
}

template std::errc parse_word(std::string_view, double&);

template <class Value>
Array<Value> read_raw(InputFile& file, const RunOptions& run) {
  Team team(allowed_threads(run.threads));
  const RawText text(file, team);
  Array<Value> array{.name = file.name(), .shape = text.shape(), .notes = text.notes()};
  allocate(array, array.shape[0] * array.shape[1]);
  const auto pieces = static_cast<int>(text.pieces().size());
  std::vector<Findings> findings(pieces);
  team.for_each(pieces, [&](int index, int /*member*/) {
    const RawText::Piece& piece = text.pieces()[index];
    findings[index] = parse_piece(piece.text, array.values.get() + piece.first);
  });

  Findings all;
  for (const Findings& found : findings) {
    if (found.too_large)
      text.fail(found.fault,
                fmt::format("which is too large for {}; scale the matrix down", type_name<Value>));
    if (!found.fault.empty()) text.fail_as_no_number(found.fault);
    all.digits.add(found.digits);
    all.underflows += found.underflows;
  }
  if constexpr (std::same_as<Value, double>) array.digits = all.digits;
  note_underflow(array, all.underflows);
  return array;
}

template Array<float> read_raw(InputFile&, const RunOptions&);
template Array<double> read_raw(InputFile&, const RunOptions&);

}  // namespace indwell::io
