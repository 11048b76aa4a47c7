#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>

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

struct Findings {
  Digits digits;
  std::int64_t underflows = 0;
  /// The first word that could not be read.
  std::string_view fault;
  bool too_large = false;
};

template <class Value>
Findings parse_piece(std::string_view text, Value* values) {
  Findings findings;
  while (true) {
    text = {std::ranges::find_if_not(text, is_gap), text.end()};
    if (text.empty()) return findings;
    double number = 0;
    const char* end =
        std::ssize(text) > short_decimal_reach ? read_short_decimal(text.data(), '.', number) : nullptr;
    std::string_view word;
    if (end != nullptr && is_gap(*end)) {
      word = {text.begin(), end};
      text = {end + 1, text.end()};
      *values = static_cast<Value>(number);
    } else if (const std::errc error = parse_word(word = take_word(text), *values); error != std::errc()) {
      findings.too_large = error == std::errc::result_out_of_range && *values != 0;
      if (findings.too_large || error == std::errc::invalid_argument) {
        findings.fault = word;
        return findings;
      }
      ++findings.underflows;
    }
    if constexpr (std::same_as<Value, double>) findings.digits.add(word);
    ++values;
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
  const RawText text(file);
  Array<Value> array{.name = file.name(), .shape = text.shape(), .notes = text.notes()};
  allocate(array, array.shape[0] * array.shape[1]);
  const auto pieces = static_cast<int>(text.pieces().size());
  std::vector<Findings> findings(pieces);
  Team(std::clamp(pieces / 2, 1, allowed_threads(run.threads)))
      .for_each(pieces, [&](int index, int /*member*/) {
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
