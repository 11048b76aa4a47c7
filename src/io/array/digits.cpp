#include "io/array/digits.hpp"

#include <charconv>

#include "io/table/text.hpp"

namespace indwell::io {

void Digits::add(std::string_view number) {
  int shown = 0, places = 0, exponent = 0;
  bool after_point = false;
  const char* at = number.begin();
  for (; at < number.end() && *at != 'e' && *at != 'E'; ++at) {
    if (*at == 'n' || *at == 'N') return;  // "inf" or "nan"
    after_point = after_point || *at == '.';
    places += after_point && is_digit(*at);
    shown += is_digit(*at) && (shown > 0 || *at != '0');
  }
  const bool has_exponent = at < number.end();
  if (has_exponent) std::from_chars(at + 1 + (at[1] == '+'), number.end(), exponent);
  add({.decimals = places - std::clamp(exponent, -400, 400),
       .significant = shown,
       .fractions = places > 0 || exponent < 0,
       .scientific = shown == 0 || (has_exponent && places > 0)});
}

}  // namespace indwell::io
