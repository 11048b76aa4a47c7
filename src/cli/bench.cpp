#include "cli/bench.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "io/csv_writer.hpp"

namespace indwell::cli {
namespace {

enum class Suite : std::uint8_t { train, matmul, llm, stencil };
constexpr auto names_of(Suite) { return spelt("train", "matmul", "llm", "stencil"); }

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
  constexpr std::array suites{bench_train, bench_matmul, bench_llm, bench_stencil};
  suites.at(static_cast<std::size_t>(choices.suite))(choices.arguments);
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
  command.option("[SUITE]", "", choices->suite, "train (the default), matmul, llm or stencil");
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
  command.heading("For llm");
  option_of(Suite::llm, "--models", "SHAPES", arguments.llm.models,
            "Of 15M,42M,110M (the default), or WIDTHxHIDDENxLAYERSxHEADSxKV_HEADSxVOCABULARY");
  option_of(Suite::llm, "--weights", "TYPES", arguments.llm.types,
            "Of f32,f16,bf16,int8 (default: all but f16)");
  option_of(Suite::llm, "--jobs", "JOBS", arguments.llm.jobs,
            "Of greedy,sampled,context,prompt (default: all)");
  option_of(Suite::llm, "--tokens", "N", arguments.llm.tokens, "For greedy and sampled (default: 256)");
  command.flag("--no-baselines", "Leave out the textbook design", [&owned = choices->owned, &arguments] {
    arguments.llm.baselines = false;
    owned.emplace_back("--no-baselines", Suite::llm);
  });
  command.heading("For stencil");
  option_of(Suite::stencil, "--mode", "RUNG", arguments.stencil.mode,
            "all (the default), sequential, naive, shared, coarsened, register or tuned");
  const auto count_of_stencil = [&](const std::string& name, std::int64_t& value, std::int64_t least,
                                    const std::string& help) {
    command.custom(name, "N", help, [&owned = choices->owned, &value, name, least](const std::string& text) {
      value = parse_count(text, least);
      owned.emplace_back(name, Suite::stencil);
    });
  };
  count_of_stencil("--nx", arguments.stencil.shape[2], 3, "Cells along x, where memory runs (default: 256)");
  count_of_stencil("--ny", arguments.stencil.shape[1], 3, "Default: 256");
  count_of_stencil("--nz", arguments.stencil.shape[0], 3, "Default: 256");
  count_of_stencil("--steps", arguments.stencil.steps, 1, "For tuned, which also takes one (default: 100)");
  command.common(arguments.common);
  command.action([choices] { run_bench(*choices); });
}

}  // namespace indwell::cli
