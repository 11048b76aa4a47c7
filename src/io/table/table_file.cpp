#include "io/table/table_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "indwell/error.hpp"
#include "io/npy.hpp"
#include "io/table/body.hpp"
#include "io/table/columns.hpp"

namespace indwell::io {
namespace {

constexpr std::size_t most_columns = 100'000;

void check_width(std::size_t columns, std::string_view source) {
  if (columns <= most_columns) return;
  throw InputError(fmt::format("{} has {} columns, over the limit of {}; put one observation in each row",
                               source, columns, most_columns));
}

/// Names the unnamed, and numbers repeats as pandas does: x, x.1, x.2.
std::vector<ColumnPlan> name_columns(const std::vector<std::string>& names) {
  std::vector<ColumnPlan> plans;
  std::set<std::string> taken(names.begin(), names.end());
  std::map<std::string, int> uses;
  for (const std::string& given : names) {
    const std::string base = given.empty() ? default_name(plans.size()) : given;
    std::string name = base;
    if (int& count = uses[base]; count++ > 0 || (given.empty() && taken.contains(base))) {
      for (int suffix = std::max(count - 1, 1);
           !taken.insert(name = fmt::format("{}.{}", base, suffix)).second;)
        ++suffix;
    }
    plans.push_back({.name = name});
  }
  return plans;
}

std::string separator_name(char separator) {
  switch (separator) {
    case ',': return "commas";
    case ';': return "semicolons";
    case '\t': return "tabs";
    case ' ': return "spaces";
    default: return shown(std::string_view(&separator, 1));
  }
}

}  // namespace

TableFile::TableFile(const std::filesystem::path& path, ReadOptions options, const RunOptions& run,
                     const Expectation& expected)
    : file_(path, run), options_(std::move(options)), run_(run) {
  table_.source = file_.name();
  if (file_.peek(npy_magic.size()) == npy_magic) {
    read_array();
  } else {
    open_text(expected);
  }
}

void TableFile::open_text(const Expectation& expected) {
  const Layout layout = find_layout(window_.emplace(file_), options_, expected);
  check_width(layout.names.size(), name());
  separator_ = layout.separator;
  plans_ = name_columns(layout.names);
  const auto is_index = [](const std::string& given) {
    return given.empty() || given.starts_with("Unnamed: 0");
  };
  while (layout.named && index_columns_ + 1 < plans_.size() && is_index(layout.names[index_columns_])) {
    plans_[index_columns_++].wanted = false;
  }
  const std::optional<char> mark = plan_columns(*window_, separator_, plans_, options_);
  table_.named = layout.named;
  table_.layout = separator_name(separator_) + (mark == ',' ? ", decimal commas" : "") +
                  (layout.named ? ", a header" : ", no header");
  if (index_columns_ > 0) table_.layout += ", an index column skipped";
  if (layout.title_lines > 0)
    table_.layout += fmt::format(", {} skipped", counted(layout.title_lines, "title line"));
  if (layout.title_lines > 0 && !layout.named)
    notes_.push_back(
        fmt::format("skipped {} at the start of {}", counted(layout.title_lines, "title line"), name()));
}

void TableFile::read_array() {
  NpyReader reader(file_);
  const std::vector<std::int64_t>& shape = reader.shape();
  if (shape.empty() || shape.size() > 2) {
    throw InputError(fmt::format("{} has {}, and a table needs one or two; reshape it", name(),
                                 counted(shape.size(), "dimension")));
  }
  const auto rows = static_cast<std::size_t>(shape[0]),
             width = static_cast<std::size_t>(shape.size() == 2 ? shape[1] : 1);
  if (rows == 0 || width == 0)
    throw InputError(fmt::format("{} is empty; give a file that holds a table", name()));
  check_width(width, name());
  plans_ = name_columns(std::vector<std::string>(width));
  table_.named = false;
  table_.layout = "a NumPy array";
  table_.columns.resize(width);

  // Reads the next `count` rows of the columns from `first` on, which the file interleaves.
  std::vector<double> block, cells;
  const auto read_block = [&](std::size_t first, std::size_t columns, std::size_t count) {
    block.resize(count * columns);
    cells.resize(count);
    reader.read(block);
    for (std::size_t i = 0; i < columns; ++i) {
      Column& column = table_.columns[first + i];
      for (std::size_t row = 0; row < count; ++row) cells[row] = block[row * columns + i];
      if (column.values.empty()) column.origin = choose_origin(cells);
      if (column.values.empty() && file_.remaining()) column.values.reserve(rows);
      append_numbers(column, cells, name());
    }
  };
  for (std::size_t i = 0; i < width; ++i) table_.columns[i].name = plans_[i].name;
  const std::size_t together = reader.fortran_order() ? 1 : width,
                    step = std::max<std::size_t>((1 << 17) / together, 16);
  for (std::size_t first = 0; first < width; first += together) {
    for (std::size_t row = 0; row < rows; row += step)
      read_block(first, together, std::min(step, rows - row));
  }
  for (Column& column : table_.columns) blank_out(column, options_.missing);
  for (ColumnPlan& plan : plans_) plan.kind = ColumnKind::number;
}

std::vector<std::string> TableFile::column_names() const {
  std::vector<std::string> names;
  for (const ColumnPlan& plan : std::span(plans_).subspan(index_columns_)) names.push_back(plan.name);
  return names;
}

Table TableFile::read() {
  if (window_) {
    table_.columns = read_body(*window_, separator_, plans_, options_, run_);
    if (window_->dropped_total()) {
      table_.layout += ", a last row of totals skipped";
      notes_.push_back(fmt::format("skipped the last row of {}, as it holds totals", name()));
    }
    table_.columns.erase(table_.columns.begin(),
                         table_.columns.begin() + static_cast<std::ptrdiff_t>(index_columns_));
    window_.reset();
  }
  return std::move(table_);
}

}  // namespace indwell::io

indwell::Table indwell::read_table(const std::filesystem::path& path, const ReadOptions& options,
                                   const RunOptions& run) {
  return io::TableFile(path, options, run).read();
}
