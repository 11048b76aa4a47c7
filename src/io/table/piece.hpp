// Parses a run of records on one thread: the reader's inner loop.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/table/plan.hpp"
#include "io/table/word_index.hpp"

namespace indwell::io {

/// Why a cell has no value of that kind, and what to do: "which is not a number; correct it, or ...".
std::string explain_unreadable(std::string_view cell, ColumnKind kind, const Reading& reading);

class Piece {
 public:
  /// Why parsing stopped before the limit.
  enum class Obstacle : std::uint8_t { none, open_quote, unplanned_column, mistake };

  /// Parses the records that start in `text` before `limit`.
  void parse(std::string_view text, const char* limit, char separator, std::span<const ColumnPlan> plans,
             const ReadOptions& options);

  /// Whole records, from the start of the text.
  std::string_view parsed;
  Obstacle obstacle = Obstacle::none;
  /// For a mistake in the record after `parsed`: what follows "line 7 of FILE" in the message.
  std::string problem;

  [[nodiscard]] std::size_t rows() const { return rows_; }
  /// For a column that stores words: positions in `words(column)`, which may include those for a missing
  /// value.
  [[nodiscard]] std::span<float> values(std::size_t column) { return {&values_[column * stride_], rows_}; }
  [[nodiscard]] std::span<const Field> words(std::size_t column) const { return words_[column].fields; }

 private:
  struct Words {
    WordIndex index;
    std::vector<Field> fields;
  };
  /// What the loop over a row needs, kept small.
  struct Shortcut {
    double origin = 0;
    /// The decimal mark, or `whole_numbers` if that is unknown. Zero sends every cell the slow way.
    char mark = 0;
    /// Counts those that the short way could not read; after a few, it is not worth trying.
    int long_numbers = 0;
  };

  static bool take_number(Scanner& scanner, Shortcut& shortcut, float& value);
  bool skip_filler(Scanner& scanner);
  bool parse_record(Scanner& scanner);
  bool parse_field(Field field, std::size_t column, float& value);
  bool parse_value(std::string_view text, const ColumnPlan& plan, float& value);
  bool fail(std::string what);
  void explain_failure(Scanner scanner);

  std::span<const ColumnPlan> plans_;
  const ReadOptions* options_ = nullptr;
  std::vector<Shortcut> shortcuts_;
  std::vector<Words> words_;
  /// Column after column, `stride_` apart. Uninitialised, so that unused parts take no memory.
  std::unique_ptr<float[]> values_;
  std::size_t stride_ = 0, rows_ = 0;
  Record record_;
};

}  // namespace indwell::io
