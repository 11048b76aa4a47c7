#include <fmt/format.h>

#include <cmath>

#include "cli/profile.hpp"
#include "io/csv_writer.hpp"
#include "io/table/table_file.hpp"
#include "io/table/text.hpp"

namespace indwell::cli {
namespace {

constexpr std::string_view warm_up_column = "warm_up", limit_column = "percent_of_limit";

std::string column_of(const OperationName& operation) { return fmt::format("{}_us", operation.key); }

/// With `\n` for a new line and so on, so that each token takes one line of the file.
std::string escaped(std::string_view text) {
  std::string line;
  for (const char character : text) {
    const std::size_t special = std::string_view("\n\r\\").find(character);
    if (special != std::string_view::npos) line += '\\';
    line += special == std::string_view::npos ? character : "nr\\"[special];
  }
  return line;
}

/// The position of a column, which `file` will then read, as numbers.
std::size_t want(io::TableFile& file, std::string_view name) {
  const std::span plans = file.plans();
  const auto found = std::ranges::find(plans, io::name_key(name),
                                       [](const io::ColumnPlan& plan) { return io::name_key(plan.name); });
  if (found == plans.end()) {
    throw InputError(fmt::format("{} has no column '{}'; give a file that `indwell generate --profile` wrote",
                                 file.name(), name));
  }
  found->insist_on(ColumnKind::number);
  return static_cast<std::size_t>(found - plans.begin());
}

}  // namespace

void write_profile(io::OutputFile& file, std::span<const ProfiledToken> tokens) {
  io::CsvWriter writer(file);
  for (const auto name : spelt("position", "token", "text", warm_up_column, "wall_us", "device_us",
                               "gb_per_second", limit_column))
    writer.field(name);
  for (const OperationName& operation : operation_names) writer.field(column_of(operation));
  writer.end_row();

  // With three decimals, a spreadsheet's decimal comma could be taken for a thousands separator.
  const auto two_decimals = [&](double value) {
    writer.field(std::isfinite(value) ? fmt::format("{:.2f}", value) : "");
  };
  for (const auto& [token, warm_up, wall_seconds, bytes, percent_of_limit] : tokens) {
    writer.field(std::to_string(token.position));
    writer.field(std::to_string(token.id));
    writer.text(escaped(token.text));
    writer.field(warm_up ? "1" : "0");
    two_decimals(1e6 * wall_seconds);
    two_decimals(1e6 * total(token.times));
    two_decimals(1e-9 * bytes / total(token.times));
    two_decimals(percent_of_limit);
    for (const double seconds : token.times) two_decimals(1e6 * seconds);
    writer.end_row();
  }
  writer.finish();
}

std::vector<ProfiledToken> read_profile(const std::filesystem::path& path, const ReadOptions& options,
                                        const RunOptions& run) {
  io::Expectation expected{.names = {std::string(warm_up_column)}};
  for (const OperationName& operation : operation_names) expected.names.push_back(column_of(operation));
  expected.names.emplace_back(limit_column);
  io::TableFile file(path, options, run, expected);
  for (io::ColumnPlan& plan : file.plans()) plan.wanted = false;
  std::vector<std::size_t> columns;
  columns.reserve(expected.names.size());
  for (const std::string& name : expected.names) columns.push_back(want(file, name));
  const Table table = file.read();
  for (const std::string& note : file.notes()) say("note: " + note);

  std::vector<ProfiledToken> tokens(table.rows());
  for (std::size_t row = 0; row < tokens.size(); ++row) {
    const auto cell = [&](std::size_t wanted) {
      const Column& column = table.columns[columns[wanted]];
      if (column.number(row) >= 0) return column.number(row);
      throw InputError(
          fmt::format("row {} of {} has no number from 0 up for '{}'; correct or delete that row", row + 1,
                      file.name(), column.name));
    };
    tokens[row].percent_of_limit = table.columns[columns.back()].number(row);  // It may be missing.
    tokens[row].warm_up = cell(0) != 0;
    for (std::size_t part = 0; part < operation_count; ++part)
      tokens[row].token.times[part] = 1e-6 * cell(part + 1);
  }
  return tokens;
}

}  // namespace indwell::cli
