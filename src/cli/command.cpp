#include "cli/command.hpp"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <ranges>

#include "io/table/text.hpp"

namespace indwell::cli {
namespace {

constexpr int failure_status = 1, usage_status = 2, shortfall_status = 3;

/// The command that the arguments reached, as in "indwell fit".
std::string reached(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return chosen.empty() ? app.get_name() : app.get_name() + " " + reached(*chosen.front());
}

/// Throws unless the arguments reached a command that does something.
void require_command(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  if (!chosen.empty()) return require_command(*chosen.front());
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (names.empty()) return;
  const std::vector<std::string> given = app.remaining();
  throw CLI::ParseError(
      fmt::format("{}give one of {}",
                  given.empty() ? "" : io::shown(given[0]) + " is not known here: ", fmt::join(names, ", ")),
      usage_status);
}

/// The arguments, last first as the parser takes them. A list that the shell cut at its spaces is whole
/// again.
std::vector<std::string> with_lists_joined(const CLI::App& app, std::span<char*> given) {
  const CLI::App* command = given.empty() ? nullptr : app.get_subcommand_no_throw(given[0]);
  const auto takes_list = [&](const std::string& word) {
    const CLI::Option* option =
        command ? command->get_option_no_throw(word.substr(0, word.find('='))) : nullptr;
    return option != nullptr && option->get_type_name().find(',') != std::string::npos;
  };
  std::vector<std::string> words;
  bool in_list = false;
  for (const std::string word : given) {
    const bool is_option = word.starts_with('-') && !io::is_digit(word[1]) && word[1] != '.';
    if (in_list && !is_option && words.back().ends_with(',')) {
      words.back() += word;
    } else {
      in_list = is_option ? takes_list(word) : in_list && takes_list(words.back());
      words.push_back(word);
    }
  }
  return {words.rbegin(), words.rend()};
}

}  // namespace

double parse_real(const std::string& text) try {
  const std::vector<std::string> parts = split(text, '/');
  double value = 0, divisor = 1;
  parse(parts.front(), value);
  if (parts.size() > 1) parse(parts.back(), divisor);
  if (parts.size() > 2 || !std::isfinite(value / divisor)) throw InputError("");
  return value / divisor;
} catch (const InputError&) {
  throw InputError("a number such as 0.1, 1e-6 or 1/6");
}

std::int64_t parse_count(const std::string& text, std::int64_t least) try {
  const double value = parse_real(text);
  if (value != std::floor(value) || value < static_cast<double>(least) || value > 1e15) throw InputError("");
  return static_cast<std::int64_t>(value);
} catch (const InputError&) {
  throw InputError(fmt::format("a whole number from {} to 1e15", least));
}

std::size_t parse_choice(const std::string& text, std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, io::name_key(text), io::name_key);
  if (found == words.end()) throw InputError(fmt::format("one of {}", fmt::join(words, ", ")));
  return static_cast<std::size_t>(found - words.begin());
}

void parse(const std::string& text, WeightType& type) {
  const auto words = spelt("f32", "f16", "bf16", "int8", "float32", "float16", "bfloat16");
  type = static_cast<WeightType>(parse_choice(text, words) % names_of(type).size());
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator))
    parts.emplace_back(io::trim({part.begin(), part.end()}));
  if (parts.empty()) parts.emplace_back();
  return parts;
}

void parse(const std::string& text, std::vector<int>& values) try {
  values.clear();
  if (text.empty() || text == "none") return;
  for (const std::string& part : split(text, ',')) parse(part, values.emplace_back());
} catch (const InputError&) {
  throw InputError("whole numbers between commas, as in 64,32");
}

Command Command::subcommand(const std::string& name, const std::string& help) const {
  app_->require_subcommand(0, 1);
  return Command(*app_->add_subcommand(name, help));
}

void Command::heading(const std::string& title) const { app_->option_defaults()->group(title); }

void Command::custom(const std::string& names, const std::string& placeholder, const std::string& help,
                     Setter set) const {
  const bool is_argument = !names.starts_with('-'), is_optional = names.starts_with('[');
  const std::string name = is_optional ? names.substr(1, names.size() - 2) : names;
  const auto set_each = [name, set = std::move(set)](const CLI::results_t& texts) {
    // The parser takes "{}" for an empty list, and adds a mark after it.
    const bool marked = texts == CLI::results_t{"{}", "%%"};
    for (const std::string& text : std::span(texts).first(marked ? 1 : texts.size())) {
      try {
        set(text);
      } catch (const InputError& wanted) {
        throw CLI::ParseError(fmt::format("{} takes {}, not {}", name.substr(name.rfind(',') + 1),
                                          wanted.what(), io::shown(text)),
                              usage_status);
      }
    }
    return true;
  };
  CLI::Option* option =
      app_->add_option(name, set_each, help)->type_name(placeholder)->required(is_argument && !is_optional);
  if (!is_argument) option->take_all();
}

void Command::flag(const std::string& names, const std::string& help, std::function<void()> set) const {
  app_->add_flag_callback(names, std::move(set), help);
}

void Command::footer(const std::string& text) const { app_->footer(text); }

void Command::common(Common& common, bool reports) const {
  heading("Running");
  custom("--device", "DEVICE", "auto (whichever finishes first), cpu, cuda or cuda:N",
         [&](const std::string& text) {
           try {
             common.run.device = Device::parse(text);
           } catch (const InputError&) {
             throw InputError("auto, cpu, cuda or cuda:N");
           }
         });
  custom("--threads", "N", "CPU threads (default: all that may run)", [&](const std::string& text) {
    parse(text, common.run.threads);
    if (common.run.threads < 0 || common.run.threads > 4096)
      throw InputError("a number from 1 to 4096, or 0 for all");
  });
  if (reports) flag("--json", "Print the results as one JSON document", [&] { common.json = true; });
}

void Command::reading(ReadOptions& options) const {
  heading("Reading tables (worked out from the file unless given)");
  custom("--separator", "WHAT", "comma, semicolon, tab, space, or a character", [&](const std::string& text) {
    const bool usable =
        text.size() == 1 && std::string_view(",;:|^~ \t").find(text[0]) != std::string_view::npos;
    options.separator = usable ? text[0]
                        : text == "\\t"
                            ? '\t'
                            : ",;\t "[parse_choice(text, spelt("comma", "semicolon", "tab", "space"))];
  });
  custom("--decimal", "MARK", "point or comma", [&](const std::string& text) {
    options.decimal_mark =
        text == "." || text == "," ? text[0] : ".,"[parse_choice(text, spelt("point", "comma"))];
  });
  custom("--header", "yes|no", "Whether the columns have names",
         [&](const std::string& text) { options.header = parse_choice(text, spelt("yes", "no")) == 0; });
  custom("--dates", "ORDER", "day-first or month-first", [&](const std::string& text) {
    options.day_first = parse_choice(text, spelt("day-first", "month-first")) == 0;
  });
  option("--missing", "WORD", options.missing, "One more word that means a missing value; may be repeated");
}

void Command::action(std::function<void()> run) const { app_->callback(std::move(run)); }

int run_program(int argc, char** argv, void (*add_commands)(Command program)) {
  CLI::App app("Small models and numerical jobs, resident on the GPU, and fast on a CPU.", "indwell");
  try {
    app.set_version_flag("--version", fmt::format("indwell {}", version()));
    add_commands(Command(app));
    try {
      app.parse(with_lists_joined(app, {argv + 1, argv + argc}));
    } catch (const CLI::ExtrasError&) {
      require_command(app);
      throw;
    }
    require_command(app);
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    say(fmt::format("indwell: {}; see `{} --help`", error.what(), reached(app)));
    return usage_status;
  } catch (const UsageError& error) {
    say(fmt::format("indwell: {}", error.what()));
    return usage_status;
  } catch (const Shortfall& error) {
    say(fmt::format("indwell: {}", error.what()));
    return shortfall_status;
  } catch (const std::bad_alloc&) {
    say("indwell: out of memory; use fewer rows or columns, or a smaller model");
  } catch (const std::exception& error) {
    say(fmt::format("indwell: {}", error.what()));
  }
  return failure_status;
}

}  // namespace indwell::cli
