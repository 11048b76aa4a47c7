// Comparing and showing the words in a table.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace indwell::io {

constexpr bool is_digit(char character) { return character >= '0' && character <= '9'; }

/// Without the spaces, no-break spaces and control characters at either end.
std::string_view trim(std::string_view text);

bool is_utf8(std::string_view text);

/// Compares ASCII text with a `word` that is in lower case.
bool spells(std::string_view text, std::string_view word);

/// The same for spellings that differ only in letter case, spacing, full-width forms, or whether a Western
/// European accent is a character of its own.
std::string fold(std::string_view text);

/// As `fold`, but blind to spaces, underscores, hyphens and points too, as column names need.
std::string name_key(std::string_view name);

/// In quotes, on one line, and cut short if it is long: for messages.
std::string shown(std::string_view text);

/// "'a', 'b' and 7 more".
std::string shown(std::span<const std::string> words);

/// "1 row", "2 rows".
std::string counted(std::size_t count, std::string_view noun);

}  // namespace indwell::io
