#include "io/table/text.hpp"

#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>

namespace indwell::io {
namespace {

constexpr char32_t invalid = U'�';

/// Removes the first character of `text`, or else a byte that starts none, and returns it.
char32_t take_character(std::string_view& text) {
  const char* next = text.data();
  const bool valid = utf8::find_invalid(text.substr(0, 4)) != 0;
  const char32_t code = valid ? utf8::unchecked::next(next) : invalid;
  text.remove_prefix(valid ? next - text.data() : 1);
  return code;
}

char32_t plain_form(char32_t code) {
  if (code >= U'！' && code <= U'～') code -= U'！' - U'!';
  if (code < ' ' || code == 0xA0 || code == 0x3000 || code == 0x202F || code == 0x2009) return ' ';
  if (code == U'’' || code == U'‘') return '\'';
  if (code == U'−' || code == U'–') return '-';
  const bool capital = (code >= 'A' && code <= 'Z') || (code >= U'À' && code <= U'Þ' && code != U'×') ||
                       (code >= U'Α' && code <= U'Ω') || (code >= U'А' && code <= U'Я');
  return capital ? code + 32 : code;
}

/// For U+00E0 to U+00FF: the letter, and the low hexadecimal digits of its combining accent's code.
constexpr std::string_view base_letters = "aaaaaa ceeeeiiii nooooo  uuuuy y";
constexpr unsigned char accents[] = {0, 1, 2, 3, 8, 10, 0, 39, 0, 1, 2, 8, 0, 1, 2, 8,
                                     0, 3, 0, 1, 2, 3,  8, 0,  0, 0, 1, 2, 8, 1, 0, 8};

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view no_break = "\u00a0";
  const auto is_blank = [](char character) { return static_cast<unsigned char>(character) <= ' '; };
  while (!text.empty() && (is_blank(text.front()) || text.starts_with(no_break))) {
    text.remove_prefix(is_blank(text.front()) ? 1 : no_break.size());
  }
  while (!text.empty() && (is_blank(text.back()) || text.ends_with(no_break))) {
    text.remove_suffix(is_blank(text.back()) ? 1 : no_break.size());
  }
  return text;
}

bool is_utf8(std::string_view text) { return utf8::is_valid(text); }

bool spells(std::string_view text, std::string_view word) {
  return std::ranges::equal(text, word,
                            [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a + 32 : a) == b; });
}

std::string fold(std::string_view text) {
  std::string key;
  while (!text.empty()) {
    const char32_t code = plain_form(take_character(text));
    if (code >= 0xE0 && code <= 0xFF && base_letters[code - 0xE0] != ' ') {
      key += base_letters[code - 0xE0];
      utf8::append(0x300 + accents[code - 0xE0], key);
    } else if (code != ' ' || !key.ends_with(' ')) {
      utf8::append(code, key);
    }
  }
  return std::string(trim(key));
}

std::string name_key(std::string_view name) {
  std::string key = fold(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '.'; });
  return key;
}

std::string shown(std::string_view text) {
  std::string result = "'";
  while (!text.empty() && result.size() <= 60) {
    const char32_t code = take_character(text);
    const bool prints = code >= ' ' && (code < 0x7F || code >= 0xA0);
    utf8::append(prints ? code : invalid, result);
  }
  return result + (text.empty() ? "'" : "...'");
}

std::string shown(std::span<const std::string> words) {
  const std::size_t listed = words.size() > 12 ? 10 : words.size();
  std::string result;
  for (std::size_t i = 0; i < listed; ++i) result += (i > 0 ? ", " : "") + shown(words[i]);
  return listed == words.size() ? result : fmt::format("{} and {} more", result, words.size() - listed);
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace indwell::io
