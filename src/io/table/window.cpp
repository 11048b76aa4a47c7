#include "io/table/window.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "indwell/error.hpp"
#include "io/table/text.hpp"
#include "io/text_start.hpp"

namespace indwell::io {

Window::Window(InputFile& file) : file_(file) {
  start_text(file, "table", "save the table as CSV in UTF-8");
  do {
    extend(1 << 19);
    const std::string_view inner = text().substr(0, text().size() - 1);
    newline_ =
        inner.find('\n') == std::string_view::npos && inner.find('\r') < inner.size() - 1 ? '\r' : '\n';
  } while (!is_last_ && count_lines(text()) < 100 && filled_ < longest_record / 2);
}

std::int64_t Window::count_lines(std::string_view part) const {
  // Byte-wide sums let the compiler count a whole vector at a time.
  std::int64_t lines = 0;
  for (; !part.empty(); part.remove_prefix(std::min<std::size_t>(part.size(), 192))) {
    std::uint8_t sum = 0;
    for (const char character : part.substr(0, 192)) sum += character == newline_;
    lines += sum;
  }
  return lines;
}

void Window::advance(std::size_t bytes, std::int64_t lines) {
  begin_ += bytes;
  line_ += lines;
}

void Window::extend(std::size_t size) {
  filled_ -= begin_;
  std::memmove(buffer_.data(), buffer_.data() + begin_, filled_);
  begin_ = 0;
  do {
    if (filled_ >= longest_record) {
      fail(buffer_.data(),
           "starts a row of over 16 MB; check that its quotes are closed, and that this is a table");
    }
    size = std::max(size, 2 * filled_);
    if (buffer_.size() <= size) buffer_.resize(size + 1);
    filled_ += file_.read(std::span(buffer_).subspan(filled_, size - filled_));
    is_last_ = filled_ < size || file_.peek(1).empty();
    ends_abruptly_ = is_last_ && filled_ > 0 && buffer_[filled_ - 1] != '\n' && buffer_[filled_ - 1] != '\r';
    if (is_last_) buffer_[filled_++] = '\n';
    end_ = std::string_view(buffer_.data(), filled_).find_last_of("\r\n") + 1;
  } while (end_ == 0);
  if (is_last_) drop_total();
}

/// A spreadsheet's last row of totals would pass for one enormous observation.
void Window::drop_total() {
  const std::string_view lines = text().substr(0, text().find_last_not_of(",;\t\r\n ") + 1);
  const std::size_t start = lines.find_last_of("\r\n") + 1;
  const std::string_view first_cell =
      lines.substr(start, lines.find_first_of(",;\t|0123456789", start) - start);
  std::string word = name_key(first_cell);
  std::erase_if(word, [](char character) { return character == '"' || character == ':'; });
  constexpr std::string_view totals[] = {"total",  "totals", "grandtotal", "totale",
                                         "totaal", "sum",    "summe",      "gesamt"};
  if (std::ranges::count(totals, word) == 0) return;
  const std::string_view above = lines.substr(0, start);
  if (count_lines(above) < 3 ||
      above.find(lines.substr(start - 1, first_cell.size() + 1)) != std::string_view::npos)
    return;
  end_ = start;
  dropped_total_ = true;
}

std::int64_t Window::line_of(const char* place) const { return line_ + count_lines({text().begin(), place}); }

void Window::fail(const char* place, std::string_view problem) const {
  throw InputError(fmt::format("line {} of {} {}", line_of(place), file_.name(), problem));
}

}  // namespace indwell::io
