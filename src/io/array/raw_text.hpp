#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/threads.hpp"
#include "io/array/array.hpp"

namespace indwell::io {

/// Not 0 for a byte that stands between numbers. It takes one unsigned byte, or a vector of them.
constexpr auto gaps_in(auto bytes) {
  return (bytes <= ' ') | (bytes == ',') | (bytes == ';') | (bytes == '"') | (bytes == '|') | (bytes == '[') |
         (bytes == ']');
}

inline constexpr auto gap_table = [] {
  std::array<bool, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) table[byte] = gaps_in(byte) != 0;
  return table;
}();

inline constexpr auto is_gap = [](char character) {
  return gap_table[static_cast<unsigned char>(character)];
};

/// Removes the first word of `text`, and returns it; it is empty if there is none.
inline std::string_view take_word(std::string_view& text) {
  const auto* start = std::ranges::find_if_not(text, is_gap);
  const auto* end = std::find_if(start, text.end(), is_gap);
  text = {end, text.end()};
  return {start, end};
}

/// Reads the whole of `word`, which may be "inf" or "nan". A number out of range becomes an infinity or 0.
template <class Value>
std::errc parse_word(std::string_view word, Value& value);

/// A .raw file, made ready to parse: comments are blank, decimal marks are points, and the words below the
/// header are as many as it says.
class RawText {
 public:
  /// A run of whole words, and how many come before it.
  struct Piece {
    std::string_view text;
    std::int64_t first = 0;
  };

  RawText(InputFile& file, Team& team);

  [[nodiscard]] Shape shape() const { return {rows_, cols_}; }
  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

  /// Throws "line 7 of FILE holds 'WORD', " and then `problem`.
  [[noreturn]] void fail(std::string_view word, std::string_view problem) const;
  [[noreturn]] void fail_as_no_number(std::string_view word) const;

 private:
  void load(InputFile& file);
  void find_header();
  void blank_comments();
  /// Cuts the body into pieces, and counts its words.
  std::int64_t cut();
  void refuse_split_numbers(std::int64_t count) const;
  void adopt_decimal_commas(std::int64_t count);
  void note_swapped_header();
  [[noreturn]] void fail_by_count(std::int64_t count, std::string_view aside) const;

  [[nodiscard]] std::int64_t line_of(const char* place) const;
  [[nodiscard]] char* writable(const char* place) const { return bytes_.get() + (place - bytes_.get()); }

  Team& team_;
  std::string name_;
  std::shared_ptr<char> bytes_;
  std::string_view body_;
  const char* header_ = nullptr;
  std::int64_t rows_ = 0, cols_ = 0;
  std::vector<Piece> pieces_;
  std::vector<std::string> notes_;
};

}  // namespace indwell::io
