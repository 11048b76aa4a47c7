#include "cli/bench.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "io/csv_writer.hpp"

namespace indwell::cli {
namespace {

enum class Suite : std::uint8_t { train, matmul };
constexpr auto names_of(Suite) { return spelt("train", "matmul"); }

struct Choices {
  BenchArguments arguments;
  Suite suite = Suite::train;
  /// The options given that belong to one suite.
  std::vector<std::pair<std::string, Suite>> owned;
};

void run_bench(Choices& choices) {
  for (const auto& [option, owner] : choices.owned) {
    if (owner == choices.suite) continue;
    throw UsageError(fmt::format("{} is an option of `indwell bench {}`; leave it out of `indwell bench {}`",
                                 option, name_of(owner), name_of(choices.suite)));
  }
  (choices.suite == Suite::train ? bench_train : bench_matmul)(choices.arguments);
}

}  // namespace

BenchTable::BenchTable(const Common& common, const std::string& csv) : json_(common.json) {
  if (!csv.empty() && file_.emplace(csv).is_stdout())
    throw InputError("standard output is for the report; name a file for the CSV, or use --json");
}

void BenchTable::save(const Json& results) {
  if (!file_) return;
  io::CsvWriter writer(*file_);
  for (const auto& column : results.front().items()) writer.text(column.key());
  writer.end_row();
  for (const Json& result : results) {
    for (const Json& value : result) {
      writer.field(value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump());
    }
    writer.end_row();
  }
  writer.finish();
}

void add_bench(Command program) {
  const auto choices = std::make_shared<Choices>();
  BenchArguments& arguments = choices->arguments;
  const Command command =
      program.subcommand("bench", "Time a workload, from the textbook version up to indwell's");
  const auto option_of = [&](Suite owner, const std::string& names, const std::string& placeholder,
                             auto& value, const std::string& help) {
    command.custom(names, placeholder, help,
                   [&owned = choices->owned, &value, owner, names](const std::string& text) {
                     parse(text, value);
                     owned.emplace_back(names.substr(names.rfind(',') + 1), owner);
                   });
  };
  command.option("[SUITE]", "", choices->suite, "train (the default) or matmul");
  command.option("-o,--output", "FILE", arguments.output, "Write the ladder as CSV");
  command.heading("For train");
  option_of(Suite::train, "--sweep", "FILE", arguments.sweep,
            "Also sweep block size by batch size, and write that as CSV");
  option_of(Suite::train, "-n,--rows", "SIZES", arguments.train.rows, "Default: 256,2560,25600");
  option_of(Suite::train, "--epochs", "N", arguments.train.epochs, "Default: 100");
  option_of(Suite::train, "--batch-size", "N", arguments.train.batch, "For the ladder (default: 256)");
  command.heading("For matmul");
  option_of(Suite::matmul, "--shapes", "MxKxN,...", arguments.matmul.shapes,
            "One number is a cube (default: ten small shapes and five large)");
  command.common(arguments.common);
  command.action([choices] { run_bench(*choices); });
}

}  // namespace indwell::cli
