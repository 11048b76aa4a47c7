// Splits delimited text into records and fields.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "io/table/text.hpp"

namespace indwell::io {

struct Field {
  /// Trimmed, and without the enclosing quotes; inner ones are still doubled.
  std::string_view text;
  bool quoted = false;

  [[nodiscard]] std::string unescaped() const {
    std::string result;
    for (std::size_t i = 0; i < text.size(); ++i) {
      result += text[i];
      if (quoted && text.substr(i).starts_with("\"\"")) ++i;
    }
    return result;
  }
};

struct Record {
  const char* start = nullptr;
  std::vector<Field> fields;
};

/// The text must end with a line end, which then bounds every loop but the search for a closing quote.
class Scanner {
 public:
  Scanner(std::string_view text, char separator)
      : at(text.data()), end_(text.data() + text.size()), separator_(separator) {
    for (const char stop : {'\n', '\r', separator, separator == ' ' ? '\t' : '\n'}) {
      stops_[static_cast<unsigned char>(stop)] = true;
    }
  }

  const char* at;
  /// Set when a quoted field runs to the end of the text, or over several lines and then goes on after its
  /// quote.
  bool unclosed = false, misquoted = false;

  [[nodiscard]] const char* end() const { return end_; }
  [[nodiscard]] bool ends_field(char character) const {
    return stops_[static_cast<unsigned char>(character)];
  }

  void skip_blanks() {
    while (*at == ' ' || (*at == '\t' && separator_ != '\t')) ++at;
  }

  /// Reads up to the character that ends the field.
  Field field() {
    skip_blanks();
    const char* start = at;
    if (*at == '"') {
      if (const char* close = skip_quoted()) return {trim({start + 1, close}), true};
    }
    while (!ends_field(*at)) ++at;
    return {trim({start, at})};
  }

  /// Steps over what ended a field, and says whether the record goes on.
  bool next_field() {
    if (separator_ == ' ') {
      skip_blanks();
      if (*at != '\n' && *at != '\r') return true;
    }
    const char stop = *at++;
    if (stop == separator_) return true;
    if (stop == '\r' && at != end_ && *at == '\n') ++at;
    return false;
  }

  void read_record(Record& record) {
    record.start = at;
    record.fields.clear();
    do {
      record.fields.push_back(field());
    } while (next_field());
  }

 private:
  /// Returns the closing quote, or null if this field is not quoted after all.
  const char* skip_quoted() {
    const char* const start = at;
    for (const char* next = start + 1;;) {
      const auto* quote =
          static_cast<const char*>(std::memchr(next, '"', static_cast<std::size_t>(end_ - next)));
      if (quote == nullptr) {
        unclosed = true;
        break;
      }
      at = quote + 1;
      next = at + (*at == '"');
      if (*at == '"') continue;
      if (separator_ != ' ') skip_blanks();
      if (ends_field(*at)) return quote;
      if (quote[-1] == '\\') continue;
      misquoted |= std::string_view(start, quote).find_first_of("\r\n") != std::string_view::npos;
      break;
    }
    at = start;
    return nullptr;
  }

  const char* end_;
  char separator_;
  std::array<bool, 256> stops_ = {};
};

/// Whether a record is no part of a table of `width` columns: an empty row, a comment, or a Markdown fence.
inline bool is_filler(const Record& record, std::size_t width) {
  const Field& first = record.fields[0];
  if (!first.quoted && (first.text.starts_with('#') || first.text.starts_with("```"))) {
    // A row may start with "#1" or "#N/A", so only a line of another width, or a lone sign, is a comment.
    const bool spaced = record.start[0] == '#' && record.start[1] == ' ';
    return spaced ? first.text == "#" || record.fields.size() != width
                  : record.fields.size() == 1 && width > 1;
  }
  // This is how a table of one column spells a missing value.
  if (width == 1 && first.quoted) return false;
  return std::ranges::all_of(record.fields, [](const Field& field) { return field.text.empty(); });
}

}  // namespace indwell::io
