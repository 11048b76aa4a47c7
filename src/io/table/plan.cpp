#include "io/table/plan.hpp"

#include <algorithm>
#include <unordered_set>

namespace indwell::io {
namespace {

using Cells = std::span<const std::string_view>;

/// Counts the cells that can be read in only one way.
class FormatVotes {
 public:
  void add(std::string_view cell) {
    if (cell.find_first_of(".,") != std::string_view::npos) {
      point_ += parse_number(cell, '.').has_value() - parse_number(cell, ',').has_value();
    }
    if (cell.find_first_of("/-", 1) != std::string_view::npos) {
      day_first_ += parse_date(cell, true).has_value() - parse_date(cell, false).has_value();
    }
  }

  [[nodiscard]] CellFormat format(const ReadOptions& options, CellFormat otherwise) const {
    if (point_ != 0) otherwise.decimal_mark = point_ > 0 ? '.' : ',';
    if (day_first_ != 0) otherwise.day_first = day_first_ > 0;
    if (options.decimal_mark) otherwise.decimal_mark = options.decimal_mark;
    if (options.day_first) otherwise.day_first = options.day_first;
    return otherwise;
  }

 private:
  int point_ = 0, day_first_ = 0;
};

/// Whether the cells are numbers that all have one unit, as "12 kg" has.
bool share_a_unit(Cells cells) {
  const auto unit = [](std::string_view cell) {
    return cell.substr(std::min(cell.find_first_not_of("0123456789.,+- "), cell.size()));
  };
  return std::ranges::all_of(cells, [&](std::string_view cell) {
    const std::string_view own = unit(cell), amount = trim(cell.substr(0, cell.size() - own.size()));
    return own == unit(cells[0]) && own.size() <= 8 && read_cell(amount, ColumnKind::number, {}).value;
  });
}

/// A column with a few words among its numbers holds numbers, so that those words become errors.
ColumnKind choose_kind(Cells cells) {
  constexpr std::size_t few = 12;
  std::size_t numbers = 0, dates = 0, words = 0;
  std::unordered_set<std::string_view> distinct_values, distinct_words;
  for (const std::string_view cell : cells) {
    const bool is_number = read_cell(cell, ColumnKind::number, {}).value.has_value();
    const bool is_date = !is_number && read_cell(cell, ColumnKind::date, {.day_first = true}).value;
    ++(is_number ? numbers : is_date ? dates : words);
    auto& distinct = is_number || is_date ? distinct_values : distinct_words;
    if (distinct.size() <= few) distinct.insert(cell);
  }
  const std::size_t values = numbers + dates;
  if (values == 0)
    return distinct_words.size() > few && share_a_unit(cells) ? ColumnKind::number : ColumnKind::text;
  const bool levels =
      distinct_values.size() <= few && (words > values || (words >= 3 && 50 * words >= values));
  const bool codes = distinct_words.size() > few && 4 * words >= values;
  if (levels || codes) return ColumnKind::text;
  return numbers >= dates ? ColumnKind::number : ColumnKind::date;
}

}  // namespace

Sample::Sample(std::vector<Record> records, char separator, const ReadOptions& options)
    : records_(std::move(records)), options_(options) {
  FormatVotes votes;
  // Semicolons go with decimal commas, and so with points between thousands.
  bool commas_possible = separator == ';';
  for (const Record& record : records_) {
    for (const Field& field : record.fields) {
      votes.add(field.text);
      commas_possible |= field.text.find(',') != std::string_view::npos && parse_number(field.text, ',');
    }
  }
  shared_ = votes.format(options, {commas_possible ? std::nullopt : std::optional('.')});
}

std::vector<std::string_view> Sample::cells(std::size_t column) const {
  std::vector<std::string_view> result;
  for (const Record& record : records_) {
    if (column >= record.fields.size()) continue;
    const std::string_view cell = record.fields[column].text;
    if (!is_missing(cell, ColumnKind::number, options_.missing)) result.push_back(cell);
  }
  return result;
}

void Sample::complete(ColumnPlan& plan, std::size_t column) const {
  const std::vector<std::string_view> present = cells(column);
  plan.format = shared_;
  if (present.empty()) return;
  if (!plan.kind) plan.kind = choose_kind(present);
  if (plan.kind == ColumnKind::text) return;

  FormatVotes votes;
  for (const std::string_view cell : present) votes.add(cell);
  plan.format = votes.format(options_, shared_);
  std::vector<double> values;
  for (const std::string_view cell : present) {
    if (const auto value = read_cell(cell, *plan.kind, plan.format).value) values.push_back(*value);
  }
  if (!plan.origin) plan.origin = choose_origin(values);
  std::ranges::sort(values);
  plan.distinct = values.size() - std::ranges::unique(values).size();
}

}  // namespace indwell::io
