#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "io/file.hpp"

namespace indwell::io {

/// A stretch of a text file that moves from its start to its end, so that the file is never in memory at
/// once.
class Window {
 public:
  static constexpr std::size_t longest_record = std::size_t{16} << 20;

  /// Starts with enough lines to work out the layout, and refuses what is plainly not UTF-8 text.
  explicit Window(InputFile& file);

  /// Whole lines.
  [[nodiscard]] std::string_view text() const {
    return std::string_view(buffer_).substr(begin_, end_ - begin_);
  }
  /// Whether `text` runs to the end of the file.
  [[nodiscard]] bool is_last() const { return is_last_; }
  [[nodiscard]] bool dropped_total() const { return dropped_total_; }
  /// Whether the file's last line has no line end.
  [[nodiscard]] bool ends_abruptly() const { return ends_abruptly_; }
  [[nodiscard]] const InputFile& file() const { return file_; }

  [[nodiscard]] std::int64_t count_lines(std::string_view part) const;
  /// Moves the start of `text` past `bytes`, which hold so many `lines`.
  void advance(std::size_t bytes, std::int64_t lines);
  /// Reads on: to `size` bytes in all, or further if no record ends within those.
  void extend(std::size_t size);

  /// The number of the line that holds `place`, which is in `text`.
  [[nodiscard]] std::int64_t line_of(const char* place) const;
  /// Throws "line 7 of FILE" and then `problem`.
  [[noreturn]] void fail(const char* place, std::string_view problem) const;

 private:
  void drop_total();

  InputFile& file_;
  std::string buffer_;
  /// `text` is [begin_, end_), and the start of a line follows it up to filled_.
  std::size_t begin_ = 0, end_ = 0, filled_ = 0;
  std::int64_t line_ = 1;
  char newline_ = '\n';
  bool is_last_ = false, dropped_total_ = false, ends_abruptly_ = false;
};

}  // namespace indwell::io
