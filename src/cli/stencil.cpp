#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/stencil_job.hpp"
#include "core/placement.hpp"
#include "io/table/text.hpp"
#include "stencil/job.hpp"

namespace indwell::cli {
namespace {

/// A list's entries: between commas, semicolons or spaces, and perhaps in brackets.
std::vector<std::string> entries(std::string text) {
  std::erase_if(text, [](char character) {
    return std::string_view("()[]").find(character) != std::string_view::npos;
  });
  const std::size_t mark = text.find_first_of(",;");
  std::vector<std::string> parts = split(text, mark == std::string::npos ? ' ' : text[mark]);
  if (mark == std::string::npos) std::erase(parts, "");
  if (!parts.empty() && parts.back().empty()) parts.pop_back();
  return parts;
}

Coefficients parse_coefficients(const std::string& text) try {
  const std::vector<std::string> parts = entries(text);
  Coefficients coefficients = {};
  if (parts.size() != coefficients.size()) throw InputError("");
  std::ranges::transform(parts, coefficients.begin(), parse_real);
  return coefficients;
} catch (const InputError&) {
  throw InputError("seven finite numbers between commas, as in -6,1,1,1,1,1,1");
}

Boundaries parse_boundaries(const std::string& text) {
  const std::vector<std::string> parts = entries(text);
  if (parts.size() != 1 && parts.size() != 3)
    throw InputError("one kind for all axes, or three between commas, as in fixed,periodic,insulated");
  Boundaries boundaries = {};
  for (std::size_t axis = 0; axis < 3; ++axis) parse(parts[axis % parts.size()], boundaries[axis]);
  return boundaries;
}

double cells_per_second(const StencilRun& run) {
  return static_cast<double>(Grid<float>{.shape = run.shape}.size()) * static_cast<double>(run.steps) /
         run.seconds;
}

Json to_json(const SavedGrid& saved) {
  Json entry{{"file", saved.file.string()}, {"step", saved.step}};
  if (saved.range) entry.update({{"min", saved.range->least}, {"max", saved.range->most}});
  return entry;
}

Json to_json(const StencilRun& run, const StencilArguments& arguments, const StencilFiles& files) {
  const stepping::Rule rule(arguments.options);
  const auto name_or_null = [](const std::string& name) { return name.empty() ? Json() : Json(name); };
  Json boundaries, picture, snapshots = Json::array();
  for (const Boundary boundary : rule.boundaries) boundaries.push_back(name_of(boundary));
  for (const SavedGrid& snapshot : files.snapshots()) snapshots.push_back(to_json(snapshot));
  if (const std::optional<SavedGrid>& drawn = files.drawn()) {
    picture = to_json(*drawn);
    picture.update({{"axis", files.slice().axis}, {"index", files.slice().index}});
  }
  return {{"shape", run.shape},
          {"type", run.type},
          {"coefficients", rule.coefficients},
          {"boundaries", boundaries},
          {"steps", run.steps},
          {"change", rule.tolerance ? Json(run.change) : Json()},
          {"converged", rule.tolerance ? Json(run.converged) : Json()},
          {"device", run.device.name()},
          {"time_ms", 1e3 * run.seconds},
          {"gcells_per_second", 1e-9 * cells_per_second(run)},
          {"output", name_or_null(arguments.paths.output)},
          {"picture", picture},
          {"snapshots", snapshots},
          {"collection", name_or_null(files.collection())},
          {"notes", run.notes}};
}

void describe(const StencilRun& run, const StencilArguments& arguments, const StencilFiles& files) {
  const auto tell = files.takes_stdout() ? say : print;
  tell(fmt::format("Took {} of {} x {} x {} cells of {} on {} in {:.2f} ms ({:.2f} GCell/s)",
                   io::counted(run.steps, "step"), run.shape[0], run.shape[1], run.shape[2], run.type,
                   run.device.name(), 1e3 * run.seconds, 1e-9 * cells_per_second(run)));
  if (run.converged) tell(fmt::format("Converged: the last step's largest change was {:.3g}", run.change));
  if (!arguments.paths.output.empty() && arguments.paths.output != "-")
    tell("Wrote " + arguments.paths.output);
  if (const std::vector<SavedGrid>& snapshots = files.snapshots(); !snapshots.empty()) {
    tell(fmt::format("Wrote {}, up to {}", io::counted(snapshots.size(), "snapshot"),
                     snapshots.back().file.string()));
  }
  if (!files.collection().empty())
    tell(fmt::format("Wrote {}, a time series for ParaView", files.collection()));
  if (const std::optional<SavedGrid>& drawn = files.drawn(); drawn && drawn->range) {
    tell(fmt::format("Drew index {} of axis {} in {}, from {:.6g} (purple) to {:.6g} (yellow)",
                     files.slice().index, files.slice().axis, drawn->file.string(), drawn->range->least,
                     drawn->range->most));
  }
}

void run_stencil(StencilArguments& arguments) {
  const Common& common = arguments.common;
  StencilOptions& options = arguments.options;
  if (arguments.heat && options.coefficients)
    throw UsageError("--heat and --coefficients both set the coefficients; give one of them");
  if (arguments.heat) options.coefficients = heat(*arguments.heat);
  if (options.until && options.steps == 0)
    throw UsageError("--until needs a step to measure a change; raise --steps, or leave it out");
  if (arguments.paths.input == "-" && arguments.paths.source == "-")
    throw UsageError("only one grid can come from standard input; name a file for the other");
  StencilFiles files(arguments.paths, options, arguments.slice);
  if (common.json && files.takes_stdout())
    throw UsageError("--json and the result cannot share standard output; name a file for the result");
  if (common.run.device.is_cuda()) choose_device(common.run.device, {}, {});

  const StencilRun run = step_file(arguments, files);
  common.json ? print_json(to_json(run, arguments, files)) : describe(run, arguments, files);
  if (!options.until || run.converged) return;
  throw Shortfall(
      fmt::format("not converged: the limit of {} came with a change of {:.3g}, above the tolerance of {}; "
                  "the grid so far "
                  "is written, so go on from it, or raise --steps",
                  io::counted(run.steps, "step"), run.change, *options.until));
}

}  // namespace

void add_stencil(Command program) {
  const auto shared = std::make_shared<StencilArguments>();
  StencilArguments& arguments = *shared;
  StencilOptions& options = arguments.options;
  const Command command = program.subcommand("stencil", "Step a 3D grid with a seven-point stencil");
  // An unset shell variable must not pass for an option that was left out.
  const auto file = [&](const std::string& names, std::string& path, const std::string& help) {
    command.custom(names, names.starts_with('-') ? "FILE" : "", help, [&path](const std::string& text) {
      if (text.empty()) throw InputError("a file's name");
      path = text;
    });
  };
  file("GRID", arguments.paths.input, "A .npy array with three axes");
  file("-o,--output", arguments.paths.output, "Write the result as .npy, .vti, .vtk or .png");
  command.heading("Stepping");
  command.custom(
      "--coefficients", "C0,...,C6",
      "For the cell, then its neighbours at -1 and +1 along axes 0, 1 and 2 (default: the Laplacian)",
      [&](const std::string& text) { options.coefficients = parse_coefficients(text); });
  command.custom("--heat", "R", "Diffuse: 1 - 6R for the cell and R for each neighbour, with R up to 1/6",
                 [&](const std::string& text) { arguments.heat = parse_real(text); });
  command.custom("--steps", "N", "Default: 1. With --until it is a limit, and by default there is none",
                 [&](const std::string& text) { options.steps = parse_count(text, 0); });
  command.custom("--until", "TOL", "Stop after the first step that changes no cell by more than this",
                 [&](const std::string& text) {
                   options.until = parse_real(text);
                   if (options.until < 0) throw InputError("a number from 0 up");
                 });
  command.custom("--boundary", "KIND[,KIND,KIND]",
                 "fixed, zero, periodic or insulated, for all axes or each (default: fixed, or zero with no "
                 "--heat or --coefficients)",
                 [&](const std::string& text) { options.boundaries = parse_boundaries(text); });
  file("--source", arguments.paths.source, "A .npy field that each step adds");
  command.heading("Looking");
  command.custom("--snapshot-every", "N", "Also write the grid every N steps, as in later_000100.npy",
                 [&](const std::string& text) { options.snapshot_every = parse_count(text, 1); });
  file("--png", arguments.paths.picture, "Also draw a slice of the result");
  command.custom("--slice", "AXIS[:INDEX]", "What pictures show (default: the middle of axis 0)",
                 [&](const std::string& text) { parse(text, arguments.slice.emplace()); });
  command.common(arguments.common);
  command.footer(
      "Example:\n  indwell data plate -o plate.npy\n"
      "  indwell stencil plate.npy -o later.npy --heat 0.1 --steps 1000 --png later.png");
  command.action([shared] { run_stencil(*shared); });
}

}  // namespace indwell::cli
