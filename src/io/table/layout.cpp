#include "io/table/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "indwell/error.hpp"
#include "io/table/cell.hpp"

namespace indwell::io {
namespace {

using Records = std::span<const Record>;

constexpr std::size_t layout_rows = 200, most_title_lines = 100;

std::optional<double> any_number(std::string_view text) {
  return read_cell(text, ColumnKind::number, {}).value;
}

bool is_value(std::string_view text) {
  return any_number(text) || read_cell(text, ColumnKind::date, {.day_first = true}).value;
}

/// The commonest number of fields, and the share of records that have it. Titles are outvoted by later lines.
std::pair<std::size_t, double> usual_width(Records records) {
  if (records.empty()) return {0, 0};
  std::map<std::size_t, double> votes;
  double all = 0;
  for (std::size_t i = 0; i < records.size(); ++i) {
    const auto vote = static_cast<double>(i + 4);
    votes[records[i].fields.size()] += records[i].fields.size() > 1 ? vote : vote / 2;
    all += records[i].fields.size() > 1 ? vote : vote / 2;
  }
  const auto best = std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; });
  return {best->first, best->second / all};
}

/// Whether a field looks like several that the wrong separator left together.
bool looks_unsplit(const Field& field) {
  const std::string_view text = field.text;
  bool joined = text.find_first_of(",;\t|") != std::string_view::npos;
  for (std::size_t i = 1; i + 1 < text.size(); ++i) {
    joined |= text[i] == ' ' && is_digit(text[i - 1]) &&
              (is_digit(text[i + 1]) || text[i + 1] == '-' || text[i + 1] == ' ');
  }
  return joined && !field.quoted && !is_value(text);
}

/// The separator that gives rows of one width and clean fields. A file of one column gets the comma.
char choose_separator(std::string_view text, const Expectation& expected) {
  // The one column of a model that needs no more may hold spaces or decimal commas.
  if (expected.names.size() == 1 &&
      name_key(text.substr(0, text.find_first_of("\r\n"))) == name_key(expected.names[0]))
    return ';';
  char best = ',';
  double best_score = 0;
  for (const char separator : {'\t', ';', '|', ',', ' '}) {
    if (text.substr(0, 1 << 16).find(separator) == std::string_view::npos) continue;
    const std::vector<Record> records = sample_records(text, separator, 0, layout_rows);
    const auto [width, share] = usual_width(records);
    if (width < 2) continue;
    double fields = 0, unsplit = 0;
    for (const Record& record : Records(records).last(std::min<std::size_t>(records.size(), 20))) {
      if (record.fields.size() != width) continue;
      fields += static_cast<double>(width);
      unsplit += static_cast<double>(std::ranges::count_if(record.fields, looks_unsplit));
    }
    // Spaces are also part of titles and text, so they have more to prove.
    const double score = share - 0.9 * unsplit / std::max(fields, 1.0) - (separator == ' ' ? 0.01 : 0);
    if (score > best_score) std::tie(best, best_score) = std::pair(separator, score);
  }
  return best;
}

std::size_t count_filled(const Record& record) {
  return static_cast<std::size_t>(
      std::ranges::count_if(record.fields, [](const Field& field) { return !field.text.empty(); }));
}

std::size_t count_distinct(const Record& record) {
  std::set<std::string_view> distinct;
  for (const Field& field : record.fields) distinct.insert(field.text);
  return distinct.size() - distinct.count("");
}

/// The fields of `record` that are numbers.
std::vector<double> numbers_in(const Record& record) {
  std::vector<double> numbers;
  for (const Field& field : record.fields) {
    if (const auto number = parse_plain_number(field.text)) numbers.push_back(*number);
  }
  return numbers;
}

/// Whether a row's numbers are names: pandas' 0, 1, 2, or years, or wavelengths.
bool has_numbered_names(const Record& record, const Record& next, bool has_words) {
  const auto rises = [](const std::vector<double>& numbers, double least, double most) {
    return numbers.size() >= 2 && std::ranges::adjacent_find(numbers, [&](double a, double b) {
                                    return b - a < least || b - a > most;
                                  }) == numbers.end();
  };
  const std::vector<double> names = numbers_in(record), below = numbers_in(next);
  if (has_words && names.size() >= 8) return rises(names, 1e-9, INFINITY) && !rises(below, 1e-9, INFINITY);
  const double step = has_words && names.size() >= 3 ? std::max(names[1] - names[0], 1.0) : 1;
  if (!rises(names, step, step) || rises(below, step, step)) return false;
  const bool fractions_below = std::ranges::any_of(below, [](double x) { return x != std::floor(x); });
  return names.size() >= 5 || (has_words && names.size() >= 3) ||
         (fractions_below && (names[0] == 0 || names[0] >= 1900));
}

/// Positive if `record` stands out from the rows `below` it as a header does, negative if it is one of them.
int header_evidence(const Record& record, Records below, std::size_t width) {
  // R writes no name for its row names.
  const std::size_t shift = record.fields.size() + 1 == width ? 1 : 0;
  int evidence = 0;
  bool has_words = false;
  for (std::size_t column = shift; column < std::min({width, record.fields.size() + shift, std::size_t{200}});
       ++column) {
    const std::string_view cell = record.fields[column - shift].text;
    if (is_missing(cell, ColumnKind::number)) continue;
    std::size_t values = 0, words = 0;
    std::set<std::string_view> distinct;
    for (const Record& row : below) {
      if (row.fields.size() != width || is_missing(row.fields[column].text, ColumnKind::number)) continue;
      distinct.insert(row.fields[column].text);
      if (values + words < 20) ++(is_value(row.fields[column].text) ? values : words);
    }
    int vote =
        distinct.contains(cell) ? -2 : static_cast<int>(2 * distinct.size() <= below.size() && words > 0);
    if (values > words) vote = is_value(cell) ? -2 : 2;
    if (distinct.empty() && is_value(cell)) vote = -2;
    evidence += vote;
    has_words |= vote > 0;
  }
  if (!below.empty() && has_numbered_names(record, below[0], has_words)) return 2;
  return evidence == 0 && has_words ? 1 : evidence;
}

bool has_expected_names(const Record& record, const Expectation& expected) {
  if (expected.names.empty()) return false;
  std::set<std::string> keys;
  for (const Field& field : record.fields) keys.insert(name_key(field.unescaped()));
  std::size_t found = 0, words = 0;
  for (const std::string& name : expected.names) {
    if (!keys.contains(name_key(name))) continue;
    found += 1;
    words += !is_value(name);
  }
  return found == expected.names.size() || 2 * words > expected.names.size();
}

/// Whether a record has the model's categories, and no other words.
bool has_expected_cells(const Record& record, const Expectation& expected) {
  const auto is_category = [&](const Field& field) { return expected.categories.contains(field.text); };
  return expected.widths.contains(record.fields.size()) && std::ranges::any_of(record.fields, is_category) &&
         std::ranges::all_of(record.fields, [&](const Field& field) {
           return is_category(field) || is_missing(field.text, ColumnKind::number) || is_value(field.text);
         });
}

/// Whether an empty line comes just before a record that is not the first.
bool follows_empty_line(Records records, std::size_t row) {
  if (row == 0 || row >= records.size()) return false;
  const std::string_view above(records[row - 1].start, records[row].start);
  const std::string_view ending = above.substr(above.find_last_not_of(",;\t \r\n") + 1);
  return std::ranges::count(ending, '\n') > 1;
}

/// Whether a space follows the first separator, as it does in a sentence.
bool is_spaced(const Record& record) {
  return record.fields.size() > 1 &&
         std::string_view(record.start, record.fields[1].text.begin()).ends_with(' ');
}

struct Start {
  std::size_t record = 0;
  bool is_header = false;
};

/// The header is the fullest of the lines above the first that is plainly data.
Start find_start(Records records, char separator, std::size_t width, std::optional<bool> header,
                 const Expectation& expected) {
  std::size_t columns = 0;
  for (const Record& record : records) columns = std::max(columns, std::min(count_filled(record), width));
  std::optional<std::size_t> best;
  std::tuple<bool, std::size_t, bool, bool> best_rank;
  std::size_t row = 0;
  for (; row < std::min(records.size(), most_title_lines); ++row) {
    const Record& record = records[row];
    if (header != false && has_expected_names(record, expected)) return {row, true};
    if (header != true && has_expected_cells(record, expected)) break;
    const std::size_t filled = count_filled(record);
    const bool starts_with_word =
        !is_missing(record.fields[0].text, ColumnKind::number) && !is_value(record.fields[0].text);
    const bool only_words =
        std::ranges::none_of(record.fields, [](const Field& field) { return is_value(field.text); });
    const bool sparse =
        filled < columns && (only_words ? 2 * filled <= columns : 2 * filled < columns && starts_with_word);
    if (!best && sparse && (only_words || record.fields.size() != width || filled <= 2)) continue;
    if (header == false) break;
    const int evidence = header_evidence(record, records.subspan(row + 1), width);
    if (evidence < 0 || (evidence == 0 && (best || !expected.header))) {
      if (best || record.fields.size() == width || !starts_with_word) break;
      continue;
    }
    const std::tuple rank(record.fields.size() == width, count_distinct(record), only_words,
                          is_spaced(record) == is_spaced(records.back()));
    // A row of group names or units repeats itself more than the names do. A title's words can pass for
    // names.
    const bool starts_block = follows_empty_line(records, row) && !follows_empty_line(records, row + 1);
    const bool after_title = (separator == ' ' || starts_block) && evidence > 1 && rank == best_rank;
    if (!best || rank > best_rank || after_title) std::tie(best, best_rank) = std::pair(row, rank);
  }
  if (best) return {*best, true};
  if (row == std::min(records.size(), most_title_lines)) row = 0;
  // With no header to show where the table starts, only what can be nothing but a title is skipped.
  const auto may_be_data = [&](const Record& record) {
    const bool fits =
        record.fields.size() == width && header_evidence(record, records.subspan(row), width) < 0;
    return fits || (record.fields.size() > 1 && !numbers_in(record).empty());
  };
  if (header != true)
    row = static_cast<std::size_t>(std::ranges::find_if(records.first(row), may_be_data) - records.begin());
  return {row, header.value_or(false)};
}

/// Obeys Excel's "sep=;" line.
std::optional<char> take_separator_line(Window& window) {
  std::string_view text = window.text();
  const std::size_t end = text.find_first_of("\r\n");
  std::string_view line = text.substr(0, end);
  if (line.starts_with('"') && line.ends_with('"') && line.size() > 1) line = line.substr(1, line.size() - 2);
  if (line.size() != 5 || !spells(line.substr(0, 4), "sep=") || line[4] == '"') return std::nullopt;
  window.advance(end, 0);
  return line[4];
}

/// `numpy.savetxt` writes the header as the last comment above the data.
std::vector<std::string> commented_names(std::string_view above, char separator, std::size_t width) {
  const std::size_t end = above.find_last_not_of("\r\n");
  if (end == std::string_view::npos) return {};
  const std::string_view line = above.substr(above.find_last_of("\r\n", end) + 1);
  if (!line.starts_with("# ")) return {};
  const std::vector<Record> records = sample_records(line.substr(2), separator, 0, 1);
  if (records.empty() || records[0].fields.size() != width || line.find(": ") != std::string_view::npos)
    return {};
  std::vector<std::string> names;
  for (const Field& field : records[0].fields) names.push_back(field.unescaped());
  return names;
}

}  // namespace

std::vector<Record> sample_records(std::string_view text, char separator, std::size_t width,
                                   std::size_t most) {
  std::vector<Record> records;
  Scanner scanner(text, separator);
  Record record;
  for (std::size_t fields = 0; scanner.at != scanner.end() && records.size() < most && fields < 200'000;) {
    scanner.read_record(record);
    // The text may end within a record, but a header and one row are needed, to say what is wrong with that
    // row.
    if (scanner.unclosed && records.size() > 1) break;
    if (is_filler(record, width == 0 ? record.fields.size() : width)) continue;
    fields += record.fields.size();
    records.push_back(record);
  }
  return records;
}

Layout find_layout(Window& window, const ReadOptions& options, const Expectation& expected) {
  Layout layout;
  const std::optional<char> declared = take_separator_line(window);
  const std::string_view text = window.text();
  layout.separator = options.separator ? *options.separator
                     : declared        ? *declared
                                       : choose_separator(text, expected);
  std::size_t width = usual_width(sample_records(text, layout.separator, 0, layout_rows)).first;
  if (width == 0)
    throw InputError(fmt::format("{} is empty; give a file that holds a table", window.file().name()));

  const std::vector<Record> records = sample_records(text, layout.separator, width, layout_rows);
  const Start start = find_start(records, layout.separator, width, options.header, expected);
  const Record& first = records[start.record];
  const Records body = Records(records).subspan(start.record + start.is_header);
  if (body.empty()) {
    window.fail(first.start,
                "looks like a header, and no rows follow it; give a file with data, or pass --header no");
  }
  const auto is_unused = [&](std::size_t column) {
    return std::ranges::all_of(body, [&](const Record& row) {
      return row.fields.size() <= column || row.fields[column].text.empty();
    });
  };

  if (start.is_header) {
    for (const Field& field : first.fields) layout.names.push_back(field.unescaped());
    if (first.start[0] == '#' && first.start[1] == ' ' && layout.names[0].size() > 2)
      layout.names[0].erase(0, 2);
    std::set<std::string_view> row_names;
    for (const Record& row : body) row_names.insert(row.fields[0].text);
    const bool all_longer = std::ranges::all_of(
        body, [&](const Record& row) { return row.fields.size() == first.fields.size() + 1; });
    const bool labels_rows = body[0].fields[0].text == "0" || body[0].fields[0].text == "1" ||
                             !any_number(body[0].fields[0].text) || body[0].fields[0].quoted;
    if (all_longer && labels_rows && row_names.size() == body.size() && !is_unused(width - 1))
      layout.names.emplace(layout.names.begin());
  } else if (options.header != false) {
    layout.names = commented_names({text.begin(), first.start}, layout.separator, width);
  }
  layout.named = !layout.names.empty();
  if (!layout.named) layout.names.resize(width);
  // A separator at the end of each line makes no column, unless a model needs it.
  while (layout.names.size() > 1 && layout.names.back().empty() && is_unused(layout.names.size() - 1) &&
         (layout.named || !expected.widths.contains(layout.names.size())))
    layout.names.pop_back();
  if (!std::ranges::all_of(layout.names, is_utf8))
    window.fail(first.start, "is not UTF-8 text; save the file as CSV in UTF-8");

  layout.title_lines = start.record;
  const std::string_view skipped(text.begin(), body[0].start);
  window.advance(skipped.size(), window.count_lines(skipped));
  return layout;
}

}  // namespace indwell::io
