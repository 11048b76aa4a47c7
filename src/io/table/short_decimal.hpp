// Reads the commonest numbers eight bytes at a time. A general parser spends most of its time on mispredicted
// branches, as signs and lengths vary at random; this has none that depend on them.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

namespace indwell::io {

/// How many bytes `read_short_decimal` may look at.
inline constexpr std::ptrdiff_t short_decimal_reach = 32;

struct DigitRun {
  std::uint64_t value = 0;
  int count = 0;
};

/// The digits among eight bytes, up to the first other character.
inline DigitRun read_digit_run(const char* text) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t each = 0x0101010101010101;
  std::uint64_t word = 0;
  std::memcpy(&word, text, sizeof word);
  word ^= '0' * each;
  const int count = std::countr_zero((word | (word + (0x80 - 10) * each)) & 0x80 * each) / 8;
  // Two shifts, as one of 64 bits is undefined. Then neighbours join: into pairs, fours and the whole.
  word = word << (32 - 4 * count) << (32 - 4 * count);
  word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
  word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
  return {(word * 10'000 + (word >> 32)) & 0xFFFFFFFF, count};
}

/// Reads a number such as -12.345 of up to 15 digits, and returns where it stopped, or null. The caller must
/// check that the field ends there. Both terms of the division are exact, so the result is correctly rounded.
inline const char* read_short_decimal(const char* text, char mark, double& number) {
  static constexpr std::uint64_t powers[] = {1,       10,        100,        1'000,      10'000,
                                             100'000, 1'000'000, 10'000'000, 100'000'000};
  const bool negative = *text == '-';
  text += negative;
  const DigitRun whole = read_digit_run(text);
  text += whole.count;
  if (whole.count == 0) return nullptr;
  auto size = static_cast<double>(static_cast<std::int64_t>(whole.value));
  if (*text == mark) {
    const DigitRun first = read_digit_run(text + 1), second = read_digit_run(text + 1 + first.count);
    if (whole.count + first.count + second.count > 15) return nullptr;
    const std::uint64_t digits =
        (whole.value * powers[first.count] + first.value) * powers[second.count] + second.value;
    size = static_cast<double>(static_cast<std::int64_t>(digits)) /
           static_cast<double>(static_cast<std::int64_t>(powers[first.count] * powers[second.count]));
    text += 1 + first.count + second.count;
  }
  number =
      std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) | static_cast<std::uint64_t>(negative) << 63);
  return text;
}

}  // namespace indwell::io
