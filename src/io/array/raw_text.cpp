#include "io/array/raw_text.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <utility>

#include "indwell/error.hpp"
#include "io/table/cell.hpp"
#include "io/table/text.hpp"
#include "io/text_start.hpp"

namespace indwell::io {
namespace {

constexpr std::size_t raw_piece_bytes = 1 << 18;
constexpr int most_lines_above = 1000;

constexpr bool ends_line(char character) { return character == '\n' || character == '\r'; }

/// The character before a part of the body. There is one, as the header comes first.
char before(std::string_view part) { return *std::prev(part.begin()); }

bool holds(const Shape& shape, std::int64_t count) {
  return static_cast<double>(shape[0]) * static_cast<double>(shape[1]) == static_cast<double>(count);
}

/// Removes the first line of `text`, and returns it.
std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(), std::ranges::find_if(text, ends_line));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::int64_t count_words(std::string_view text) {
  using Bytes [[gnu::vector_size(16)]] = std::uint8_t;
  const auto gaps_at = [&](std::size_t at) {
    Bytes bytes;
    std::memcpy(&bytes, text.data() + at, sizeof bytes);
    return gaps_in(bytes);
  };
  std::int64_t words = !text.empty() && !is_gap(text[0]);
  std::size_t at = 1;
  // A comparison gives -1 in each lane where it holds, so a lane can count 127 turns.
  for (constexpr std::size_t stretch = 64 * sizeof(Bytes); at + stretch <= text.size(); at += stretch) {
    decltype(gaps_at(0)) sums = {};
    for (std::size_t i = at; i < at + stretch; i += sizeof(Bytes)) sums -= gaps_at(i - 1) & ~gaps_at(i);
    for (std::size_t lane = 0; lane < sizeof(Bytes); ++lane) words += sums[lane];
  }
  for (; at < text.size(); ++at) words += is_gap(text[at - 1]) && !is_gap(text[at]);
  return words;
}

/// The line's first word that is not a number, if it has one.
std::string_view first_stranger(std::string_view text) {
  std::string_view word = take_word(text);
  for (double value = 0; !word.empty() && parse_word(word, value) != std::errc::invalid_argument;)
    word = take_word(text);
  return word;
}

/// The two counts in "3 4", "(3, 4)" or "3 x 4".
std::optional<Shape> parse_header(std::string_view line) {
  std::string words = fold(line.substr(0, 200));
  if (const std::size_t at = words.find("×"); at != std::string::npos) words.replace(at, 2, " ");
  for (const char mark : {'x', '(', ')'}) std::ranges::replace(words, mark, ' ');
  Shape shape;
  for (line = words; shape.size() < 2;) {
    const double count = parse_plain_number(take_word(line)).value_or(-1);
    if (count < 0 || count >= 0x1p53 || count != std::floor(count)) return std::nullopt;
    shape.push_back(static_cast<std::int64_t>(count));
  }
  return take_word(line).empty() ? std::optional(shape) : std::nullopt;
}

/// Calls `visit` with each run of words that a comma joins, such as "1,5".
void for_each_joined(std::string_view text, auto visit) {
  for (std::string_view word = take_word(text); !word.empty(); word = take_word(text)) {
    const std::size_t alone = word.size();
    while (text.size() > 1 && text[0] == ',' && is_digit(text[1]))
      word = {word.begin(), take_word(text).end()};
    if (word.size() > alone) visit(word);
  }
}

}  // namespace

RawText::RawText(InputFile& file, Team& team) : team_(team), name_(file.name()) {
  start_text(file, "matrix", "save the matrix with numpy.save, or as UTF-8 text");
  load(file);
  find_header();
  blank_comments();
  const std::int64_t count = cut();
  holds(shape(), count) ? refuse_split_numbers(count) : adopt_decimal_commas(count);
  note_swapped_header();
}

void RawText::load(InputFile& file) {
  bytes_ = file.map();
  if (bytes_) {
    body_ = {bytes_.get(), file.remaining().value_or(0)};
    return;
  }
  const auto copy = std::make_shared<std::string>();
  file.append_to(*copy, UINT64_MAX);
  bytes_ = {copy, copy->data()};
  body_ = *copy;
}

void RawText::find_header() {
  // numpy.savetxt makes a comment of its header. That counts only if no other line does.
  std::optional<Shape> shape, commented;
  std::string_view below_comment, stray;
  for (int lines = 0; !shape && stray.empty() && !body_.empty() && lines < most_lines_above; ++lines) {
    const std::string_view line = take_line(body_), plain = line.substr(0, line.find('#'));
    if (line.starts_with("%%MatrixMarket"))
      fail(line.substr(0, line.find(' ')),
           "a format that does not list rows; convert it with scipy.io.mmread and numpy.save");
    if (const auto remark =
            plain.size() < line.size() ? parse_header(line.substr(plain.size() + 1)) : std::nullopt) {
      commented = remark;
      below_comment = body_;
    }
    shape = parse_header(plain);
    header_ = line.data();
    if (!shape && count_words(plain) > 0 && first_stranger(plain).empty()) stray = trim(plain);
  }
  if (commented &&
      (!shape || (holds(*commented, count_words(below_comment)) && !holds(*shape, count_words(body_))))) {
    shape = commented;
    body_ = below_comment;
    header_ = body_.data() - 1;
  }
  constexpr std::string_view remedy = "start the file with a line of rows and columns, such as '3 4'";
  if (!shape && !stray.empty()) fail(stray, fmt::format("which is not a header; {}", remedy));
  if (!shape)
    throw InputError(fmt::format("{} {}; {}", name_, header_ ? "has no header" : "is empty", remedy));
  rows_ = (*shape)[0];
  cols_ = (*shape)[1];
}

void RawText::blank_comments() {
  for (std::string_view rest = body_; rest.find('#') != std::string_view::npos;) {
    rest.remove_prefix(rest.find('#'));
    std::string_view words = rest;
    const std::string_view word = take_word(words);
    // A spreadsheet's "#N/A" and "#DIV/0!", and Windows's "1.#INF", stand for numbers.
    const bool is_error = word.size() > 3 && word[1] >= 'A' && word[1] <= 'Z' &&
                          (word == "#N/A" || word.ends_with('!') || word.ends_with('?'));
    if (is_error || before(rest) == '.') fail_as_no_number(word);
    const std::string_view comment = take_line(rest);
    std::memset(writable(comment.begin()), ' ', comment.size());
  }
}

std::int64_t RawText::cut() {
  pieces_.clear();
  for (std::string_view rest = body_; !rest.empty(); rest.remove_prefix(pieces_.back().text.size())) {
    const auto* end = std::find_if(rest.begin() + std::min(raw_piece_bytes, rest.size()), rest.end(), is_gap);
    pieces_.push_back({{rest.begin(), end}});
  }
  team_.for_each(static_cast<int>(pieces_.size()),
                 [&](int index, int /*member*/) { pieces_[index].first = count_words(pieces_[index].text); });
  std::int64_t count = 0;
  for (Piece& piece : pieces_) {
    const std::int64_t words = std::exchange(piece.first, count);
    count += words;
  }
  return count;
}

/// Numbers that their own commas cut in two can make up for missing ones. The first line with a comma tells:
/// it is one row if they stay whole.
void RawText::refuse_split_numbers(std::int64_t count) const {
  const std::size_t comma = body_.find(',');
  if (comma == std::string_view::npos) return;
  std::string_view rest = body_.substr(body_.find_last_of("\r\n", comma) + 1), first;
  const std::string_view line = take_line(rest);
  const auto commas_in_numbers = [&](std::string_view text) {
    std::int64_t commas = 0;
    for_each_joined(text, [&](std::string_view word) {
      if (!parse_number(word, '.') && !parse_number(word, ',')) return;
      if (first.empty()) first = word;
      commas += std::ranges::count(word, ',');
    });
    return commas;
  };
  const std::int64_t words = count_words(line), commas = commas_in_numbers(line);
  // "1,2;3,4" is a whole matrix, as MATLAB writes it.
  if (commas == 0 || words - commas != cols_ || (cols_ <= 2 && words == count)) return;
  fail(first, fmt::format("and if that is one number the file holds {}, not the {} of its header; write "
                          "numbers without commas in them, or a space after each comma between them",
                          count - commas_in_numbers(body_), count));
}

/// Commas separate numbers, unless the header's count is right only if they are part of them.
void RawText::adopt_decimal_commas(std::int64_t count) {
  if (const std::string_view word = first_stranger(body_); !word.empty()) fail_as_no_number(word);
  std::int64_t joined_count = count;
  std::string_view first, grouped;
  bool decimal = body_.find('.') == std::string_view::npos, thousands = true;
  for_each_joined(body_, [&](std::string_view word) {
    joined_count -= std::ranges::count(word, ',');
    const bool plain = parse_plain_number(word, ',').has_value(),
               english = parse_number(word, '.').has_value();
    if (first.empty()) first = word;
    if (grouped.empty() && !plain && (english || parse_number(word, ','))) grouped = word;
    decimal = decimal && plain;
    thousands = thousands && english;
  });
  const bool fits = holds(shape(), joined_count);
  if (!grouped.empty() && (fits || before(grouped) == '"'))
    fail(grouped, "whose digits are grouped; write numbers without thousands separators");
  if (!fits)
    fail_by_count(count, decimal && !first.empty()
                             ? fmt::format(" ({} if its commas are decimal marks)", joined_count)
                             : "");
  if (thousands)
    fail(first,
         "whose comma may be a decimal mark or group thousands; write decimal points, and no thousands "
         "separators");
  if (!decimal) fail_by_count(count, fmt::format(" ({} if its commas do not separate them)", joined_count));
  // A leading comma, as in ",5", is a decimal mark too.
  for (std::size_t at = body_.find(','); at != std::string_view::npos; at = body_.find(',', at + 1)) {
    if (at + 1 < body_.size() && is_digit(body_[at + 1]) && before(body_.substr(at)) != '"')
      *writable(&body_[at]) = '.';
  }
  cut();
  notes_.push_back(fmt::format("read the commas in {} as decimal marks", name_));
}

void RawText::note_swapped_header() {
  if (rows_ == cols_ || rows_ <= 1 || cols_ <= 1) return;
  std::int64_t width = 0;
  for (std::string_view rest = body_; width == 0 && !rest.empty();) width = count_words(take_line(rest));
  if (width != rows_) return;
  notes_.push_back(
      fmt::format("{} starts with a line of {} numbers, and was read as its header says: {} rows of {}",
                  name_, width, rows_, cols_));
}

void RawText::fail_by_count(std::int64_t count, std::string_view aside) const {
  std::string remedy = "correct the header or the rows";
  std::int64_t whole_rows = 0;
  for (std::string_view rest = body_; !rest.empty();) {
    const std::string_view line = take_line(rest);
    const std::int64_t width = count_words(line);
    whole_rows += width == cols_;
    if (width == 0 || width == cols_) continue;
    // Where rows are wrapped, no line is to blame.
    if (whole_rows > 0 || count_words(take_line(rest)) == cols_)
      remedy = fmt::format("check line {}, which has {}", line_of(line.begin()), width);
    break;
  }
  throw InputError(fmt::format("{} holds {}{}, but its header on line {} says {} x {}, which is {:.0f}; {}",
                               name_, counted(count, "number"), aside, line_of(header_), rows_, cols_,
                               static_cast<double>(rows_) * static_cast<double>(cols_), remedy));
}

std::int64_t RawText::line_of(const char* place) const {
  const std::string_view above(bytes_.get(), place);
  return 1 + std::max(std::ranges::count(above, '\n'), std::ranges::count(above, '\r'));
}

void RawText::fail(std::string_view word, std::string_view problem) const {
  throw InputError(
      fmt::format("line {} of {} holds {}, {}", line_of(word.begin()), name_, shown(word), problem));
}

void RawText::fail_as_no_number(std::string_view word) const {
  fail(word,
       "which is not a number; below the header, write only numbers such as -1.5 or 2e-3, between spaces");
}

}  // namespace indwell::io
