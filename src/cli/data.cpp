#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "bench/synthetic.hpp"
#include "cli/command.hpp"
#include "indwell/stencil.hpp"
#include "io/csv_writer.hpp"
#include "io/npy.hpp"
#include "io/table/text.hpp"

namespace indwell::cli {
namespace {

enum class Kind : std::uint8_t { convex, linear, clusters, plate };
constexpr auto names_of(Kind) { return spelt("convex", "linear", "clusters", "plate"); }

struct DataArguments {
  Common common;
  Kind kind = Kind::convex;
  std::optional<std::string> output;
  std::optional<Extents> shape;
  std::int64_t rows = 25'600;
  int features = 32, clusters = 4;
  std::uint64_t seed = 0;
  std::optional<float> noise;
};

bench::SyntheticSet generate(const DataArguments& arguments) {
  const auto [rows, features, seed] = std::tie(arguments.rows, arguments.features, arguments.seed);
  if (static_cast<double>(rows) * features > 0x1p32)
    throw InputError("a synthetic set has at most 4 billion values; ask for fewer --rows or --features");
  const float noise = arguments.noise.value_or(arguments.kind == Kind::clusters ? 0.8F : 0.1F);
  if (noise < 0 || !std::isfinite(noise))
    throw InputError(fmt::format("--noise is {}; give a number from 0 up", noise));
  if (arguments.kind == Kind::convex) return bench::convex_set(rows, features, seed, noise);
  if (arguments.kind == Kind::linear) return bench::linear_set(rows, features, seed, noise);
  return bench::cluster_set(rows, features, seed, arguments.clusters, noise);
}

void write_csv(const bench::SyntheticSet& set, std::string_view target, io::OutputFile& file) {
  io::CsvWriter writer(file);
  for (std::int64_t column = 1; column <= set.features.cols(); ++column)
    writer.text(fmt::format("x{}", column));
  writer.text(target);
  writer.end_row();
  for (std::int64_t row = 0; row < set.features.rows(); ++row) {
    for (std::int64_t column = 0; column < set.features.cols(); ++column)
      writer.number(set.features(row, column));
    writer.number(set.targets(row, 0));
    writer.end_row();
  }
  writer.finish();
}

void write_npy(const bench::SyntheticSet& set, io::OutputFile& file) {
  const std::int64_t rows = set.features.rows(), features = set.features.cols();
  io::write_npy_header(file, std::array{rows, features + 1});
  std::vector<float> block;
  for (std::int64_t row = 0; row < rows; ++row) {
    block.insert(block.end(), set.features.data() + row * features,
                 set.features.data() + (row + 1) * features);
    block.push_back(set.targets(row, 0));
    if (block.size() < 1 << 16 && row + 1 < rows) continue;
    io::write_floats(file, block);
    block.clear();
  }
  file.commit();
}

void check_stdout(const DataArguments& arguments, const io::OutputFile& file) {
  if (arguments.common.json && file.is_stdout())
    throw InputError("--json and the data cannot share standard output; pass -o FILE");
}

void write_table(const DataArguments& arguments) {
  if (arguments.shape) throw UsageError("--shape is for a plate; size a table with --rows and --features");
  const std::string output = arguments.output.value_or("-");
  io::OutputFile file(output);
  check_stdout(arguments, file);
  const bench::SyntheticSet set = generate(arguments);
  if (io::fold(output).ends_with(".npy")) {
    write_npy(set, file);
  } else {
    write_csv(set, arguments.kind == Kind::clusters ? "cluster" : "y", file);
  }
  if (arguments.common.json) {
    print_json({{"kind", name_of(arguments.kind)},
                {"rows", arguments.rows},
                {"features", arguments.features},
                {"seed", arguments.seed},
                {"output", output}});
  } else if (!file.is_stdout()) {
    say(fmt::format("Wrote {} rows of {} features and a target to {}", arguments.rows, arguments.features,
                    output));
  }
}

void write_plate(const DataArguments& arguments) {
  const std::filesystem::path output = arguments.output.value_or("");
  if (output.empty() || (output.has_extension() && io::fold(output.extension().string()) != ".npy"))
    throw UsageError("a plate is a .npy array; name its file, as in -o plate.npy");
  io::OutputFile file(output);
  check_stdout(arguments, file);
  const Extents shape = arguments.shape.value_or(Extents{32, 256, 256});
  const std::int64_t cells = shape[0] * shape[1] * shape[2];
  io::write_npy_header(file, shape);
  std::vector<float> block;
  for (std::int64_t first = 0; first < cells; first += std::ssize(block)) {
    block.resize(std::min<std::int64_t>(cells - first, 1 << 16));
    bench::fill_plate(shape, first, block);
    io::write_floats(file, block);
  }
  file.commit();
  if (arguments.common.json) {
    print_json({{"kind", "plate"}, {"shape", shape}, {"output", output.string()}});
  } else if (!file.is_stdout()) {
    say(fmt::format("Wrote a plate of {} x {} x {} cells at 0, with a hot spot at 100, to {}", shape[0],
                    shape[1], shape[2], output.string()));
  }
}

Extents parse_shape(const std::string& text) try {
  const std::vector<std::string> parts =
      split(io::fold(text), text.find(',') == std::string::npos ? 'x' : ',');
  if (parts.size() != 1 && parts.size() != 3) throw InputError("");
  Extents shape = {};
  double cells = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    shape[axis] = parse_count(parts[axis % parts.size()], 3);
    cells *= static_cast<double>(shape[axis]);
  }
  if (cells > 1e11) throw InputError("");
  return shape;
} catch (const InputError&) {
  throw InputError("extents from 3 up, as in 32x256x256, of at most 1e11 cells in all");
}

}  // namespace

void add_data(Command program) {
  const auto arguments = std::make_shared<DataArguments>();
  const Command command =
      program.subcommand("data", "Write a synthetic table, with its target last, or a grid");
  command.option("KIND", "", arguments->kind,
                 "convex, linear or clusters, or plate: a cold grid with a hot spot");
  command.option("-o,--output", "FILE", arguments->output,
                 "CSV, or an array if it ends in .npy (default: CSV on stdout)");
  command.option("-n,--rows", "N", arguments->rows, "Default: 25600");
  command.option("--features", "N", arguments->features, "Default: 32");
  command.option("--clusters", "N", arguments->clusters, "Default: 4");
  command.option("--noise", "X", arguments->noise,
                 "Standard deviation of the target's noise (0.1), or of a cluster (0.8)");
  command.option("--seed", "N", arguments->seed, "Default: 0");
  command.custom("--shape", "AxBxC", "Of a plate; one number is a cube (default: 32x256x256)",
                 [arguments](const std::string& text) { arguments->shape = parse_shape(text); });
  command.common(arguments->common);
  command.action([arguments] { (arguments->kind == Kind::plate ? write_plate : write_table)(*arguments); });
}

}  // namespace indwell::cli
