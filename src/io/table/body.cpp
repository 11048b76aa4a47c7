// Threads parse pieces of the window that start at line ends. One that started inside a quoted field does not
// begin where its predecessor ended, and is parsed again from there.
#include "io/table/body.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/threads.hpp"
#include "indwell/error.hpp"
#include "io/table/columns.hpp"
#include "io/table/layout.hpp"
#include "io/table/piece.hpp"

namespace indwell::io {
namespace {

constexpr std::size_t sample_rows = 1000;
/// With its values, a piece stays in a core's cache.
constexpr std::size_t piece_bytes = 256 << 10;
constexpr int most_threads = 16, pieces_a_thread = 2;
/// Bounds what a column of ids or free text can take. Labels have no bound but that of exact float32
/// integers.
constexpr std::size_t most_words = 8192, most_word_bytes = 1 << 20, most_labels = 1 << 24;
constexpr std::size_t most_numeric_labels = 1 << 15;

/// Joins the pieces of one column.
class ColumnBuilder {
 public:
  explicit ColumnBuilder(const ColumnPlan& plan) {
    for (const std::string& word : plan.known_words) number_of(word, true);
    known_ = column.words.size();
  }

  void append(Piece& piece, std::size_t position, const ColumnPlan& plan, const ReadOptions& options) {
    const std::span<float> values = piece.values(position);
    if (plan.kind && plan.stores_words()) {
      renumbered_.clear();
      for (const Field& field : piece.words(position)) {
        const std::size_t count = column.words.size();
        const bool room = plan.keep_spelling ? count < most_labels
                                             : count - known_ < most_words && bytes_ < most_word_bytes;
        renumbered_.push_back(is_missing(field.text, *plan.kind, options.missing) ? NAN
                              : field.quoted ? number_of(field.unescaped(), room)
                                             : number_of(field.text, room));
      }
      for (float& value : values) value = renumbered_[static_cast<std::size_t>(value)];
    }
    column.values.insert(column.values.end(), values.begin(), values.end());
  }

  Column column;

 private:
  float number_of(std::string_view word, bool may_add) {
    const std::uint32_t number =
        index_.find(word, may_add, [&](std::uint32_t i) { return std::string_view(column.words[i]); });
    if (number == column.words.size()) bytes_ += column.words.emplace_back(word).size();
    return number == WordIndex::absent ? Column::unlisted : static_cast<float>(number);
  }

  WordIndex index_;
  std::vector<float> renumbered_;
  std::size_t known_ = 0, bytes_ = 0;
};

/// Catches a column of numbers whose first cells, by chance, were all words.
void check_still_text(const Column& column, const ColumnPlan& plan, const std::string& source) {
  if (plan.text_since == 0 || column.words.size() < 50) return;
  const auto is_word = [](const std::string& word) { return !read_cell(word, ColumnKind::number, {}).value; };
  if (std::ranges::count_if(column.words, is_word) > 3) return;
  const auto word = std::ranges::find_if(column.words, is_word);
  if (word == column.words.end()) return;
  throw InputError(fmt::format("column {} of {} has {} at or after line {}, {}", shown(plan.name), source,
                               shown(*word), plan.text_since,
                               explain_unreadable(*word, ColumnKind::number, {})));
}

/// Catches a file that was cut within its last cell, if that leaves the start of one of a few common words.
void check_last_word(const Column& column, const std::string& source) {
  if (column.words.empty() || column.words.size() > 100 || !(column.values.back() >= 0)) return;
  const auto count = [&](std::size_t word) {
    return std::ranges::count(column.values, static_cast<float>(word));
  };
  const auto last = static_cast<std::size_t>(column.values.back());
  const std::string& cut = column.words[last];
  if (count(last) > 1 || parse_plain_number(cut)) return;
  for (std::size_t word = 0; word < column.words.size(); ++word) {
    if (!column.words[word].starts_with(cut) || count(word) < 10) continue;
    throw InputError(fmt::format(
        "{} looks truncated, as it stops at {} where other rows have {}; copy it again, or end its last line",
        source, shown(cut), shown(column.words[word])));
  }
}

class BodyReader {
 public:
  BodyReader(Window& window, char separator, std::span<ColumnPlan> plans, const ReadOptions& options,
             int threads)
      : window_(window),
        separator_(separator),
        plans_(plans),
        options_(options),
        team_(threads),
        pieces_(static_cast<std::size_t>(threads * pieces_a_thread)),
        lines_(pieces_.size()),
        builders_(plans.begin(), plans.end()) {}

  std::vector<Column> read() {
    while (true) {
      const bool needs_more = window_.text().empty() || !read_some();
      if (!needs_more) continue;
      if (window_.is_last()) break;
      window_.extend(pieces_.size() * piece_bytes);
    }
    if (!window_.text().empty()) {
      window_.fail(window_.text().begin(),
                   "opens a quote that is never closed; close it, or copy the file again if it is truncated");
    }
    std::vector<Column> columns;
    for (std::size_t i = 0; i < plans_.size(); ++i) {
      Column& column = columns.emplace_back(std::move(builders_[i].column));
      column.name = plans_[i].name;
      column.kind = plans_[i].stores_words() ? ColumnKind::text : plans_[i].kind.value_or(ColumnKind::number);
      column.origin = plans_[i].stores_words() ? 0 : plans_[i].origin.value_or(0);
      check_still_text(column, plans_[i], window_.file().name());
    }
    if (window_.ends_abruptly() && !window_.dropped_total())
      check_last_word(columns.back(), window_.file().name());
    return columns;
  }

 private:
  /// Reads from the start of the window. Returns false if the next record does not end within it.
  bool read_some() {
    const std::string_view text = window_.text();
    const std::size_t count = std::min(pieces_.size(), 1 + text.size() / (piece_bytes / 4));
    const std::size_t step = std::min(piece_bytes, text.size() / count + 1);
    const auto boundary = [&](std::size_t piece) {
      if (piece == 0) return std::size_t{0};
      const std::size_t end = text.find_first_of("\r\n", std::min(piece * step, text.size() - 1));
      return end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
    };
    team_.for_each(static_cast<int>(count), [&](std::size_t i, int) {
      pieces_[i].parse(text.substr(boundary(i)), text.data() + boundary(i + 1), separator_, plans_, options_);
      lines_[i] = window_.count_lines(pieces_[i].parsed);
    });

    std::size_t good = 0;
    Piece::Obstacle obstacle = Piece::Obstacle::none;
    for (; good < count && obstacle == Piece::Obstacle::none &&
           pieces_[good].parsed.data() == window_.text().data();
         ++good) {
      window_.advance(pieces_[good].parsed.size(), lines_[good]);
      obstacle = pieces_[good].obstacle;
    }
    if (obstacle == Piece::Obstacle::mistake) window_.fail(window_.text().begin(), pieces_[good - 1].problem);
    append(std::span(pieces_).first(good));
    if (obstacle == Piece::Obstacle::unplanned_column) plan_columns(window_, separator_, plans_, options_);
    return obstacle != Piece::Obstacle::open_quote;
  }

  void append(std::span<Piece> pieces) {
    for (const Piece& piece : pieces) {
      rows_ += piece.rows();
      bytes_ += piece.parsed.size();
    }
    if (rows_ > INT32_MAX)
      throw InputError(fmt::format("{} has over 2 billion rows; use a part of it", window_.file().name()));
    if (rows_ > capacity_) {
      // Memory that is reserved and never written costs nothing, so the guess is generous.
      const std::optional<std::uint64_t> unread = window_.file().remaining();
      const double share_left =
          unread ? static_cast<double>(*unread + window_.text().size()) / static_cast<double>(bytes_) : 3;
      capacity_ = rows_ + static_cast<std::size_t>(1.25 * share_left * static_cast<double>(rows_));
    }
    team_.for_each(static_cast<int>(plans_.size()), [&](std::size_t column, int) {
      if (!plans_[column].wanted) return;
      builders_[column].column.values.reserve(capacity_);
      for (Piece& piece : pieces) builders_[column].append(piece, column, plans_[column], options_);
    });
    for (std::size_t column = 0; column < plans_.size(); ++column)
      stop_spelling(builders_[column].column, plans_[column]);
  }

  /// Numbers that began like labels, as a sorted target does, may prove to be amounts.
  void stop_spelling(Column& column, ColumnPlan& plan) const {
    if (column.words.size() < most_numeric_labels || !plan.kind || plan.kind == ColumnKind::text) return;
    column = to_numbers(column, *plan.kind, plan.format, window_.file().name());
    plan.keep_spelling = false;
    plan.origin = column.origin;
  }

  Window& window_;
  char separator_;
  std::span<ColumnPlan> plans_;
  const ReadOptions& options_;
  Team team_;
  std::vector<Piece> pieces_;
  std::vector<std::int64_t> lines_;
  std::vector<ColumnBuilder> builders_;
  std::size_t rows_ = 0, bytes_ = 0, capacity_ = 0;
};

}  // namespace

std::optional<char> plan_columns(const Window& window, char separator, std::span<ColumnPlan> plans,
                                 const ReadOptions& options) {
  const Sample sample(sample_records(window.text(), separator, plans.size(), sample_rows), separator,
                      options);
  const std::int64_t line = window.line_of(window.text().begin());
  for (std::size_t column = 0; column < plans.size(); ++column) {
    if (plans[column].kind) continue;
    sample.complete(plans[column], column);
    if (plans[column].kind == ColumnKind::text) plans[column].text_since = line;
  }
  return sample.decimal_mark();
}

std::vector<Column> read_body(Window& window, char separator, std::span<ColumnPlan> plans,
                              const ReadOptions& options, const RunOptions& run) {
  const int threads = std::min(allowed_threads(run.threads), most_threads);
  return BodyReader(window, separator, plans, options, threads).read();
}

}  // namespace indwell::io
