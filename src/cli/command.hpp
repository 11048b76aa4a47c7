// What every command shares. The argument parser stays behind this header, as it is slow to compile.
#pragma once

#include <charconv>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "indwell/device.hpp"
#include "indwell/error.hpp"
#include "indwell/language_model.hpp"
#include "indwell/table.hpp"
#include "learn/model/names.hpp"

namespace CLI {
class App;
}

namespace indwell {
constexpr auto names_of(WeightType) { return spelt("float32", "float16", "bfloat16", "int8"); }
}  // namespace indwell

namespace indwell::cli {

using Json = nlohmann::ordered_json;

/// The options that every command takes. Ctrl-C needs nothing from a command: it removes unfinished outputs
/// and ends the process.
struct Common {
  RunOptions run;
  bool json = false;
};

/// Arguments that do not go together.
class UsageError : public InputError {
 public:
  using InputError::InputError;
};

/// The command wrote its outputs, but stopped short of its goal.
class Shortfall : public Error {
 public:
  using Error::Error;
};

/// Reads an option's value, or throws an InputError that says what it should be.
inline void parse(const std::string& text, std::string& value) { value = text; }

template <class T>
  requires std::is_arithmetic_v<T>
void parse(const std::string& text, T& value) {
  const int plus = text.starts_with('+') && !text.starts_with("+-") ? 1 : 0;
  const auto [end, error] = std::from_chars(text.data() + plus, text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size()) return;
  throw InputError(error == std::errc::result_out_of_range ? "a smaller number"
                   : std::is_floating_point_v<T>           ? "a number"
                   : std::is_signed_v<T>                   ? "a whole number"
                                                           : "a whole number from 0 up");
}

/// A finite number, or a fraction such as "1/6".
double parse_real(const std::string& text);

/// A whole number from `least` up, also as in "1e4".
std::int64_t parse_count(const std::string& text, std::int64_t least);

/// The position of `text` among `words`, ignoring letter case and punctuation.
std::size_t parse_choice(const std::string& text, std::span<const std::string_view> words);

template <class T>
  requires std::is_enum_v<T>
void parse(const std::string& text, T& value) {
  value = static_cast<T>(parse_choice(text, names_of(value)));
}

/// Also as "f32", "f16" and "bf16".
void parse(const std::string& text, WeightType& type);

/// The trimmed parts of `text`, of which there is at least one.
std::vector<std::string> split(const std::string& text, char separator);

/// Choices between commas, which replace the default.
template <class T>
  requires std::is_enum_v<T>
void parse(const std::string& text, std::vector<T>& values) {
  values.clear();
  for (const std::string& part : split(text, ',')) parse(part, values.emplace_back());
}

template <class T>
void parse(const std::string& text, std::optional<T>& value) {
  parse(text, value.emplace());
}

/// Each use of the option adds an entry.
inline void parse(const std::string& text, std::vector<std::string>& values) { values.push_back(text); }

/// As in "64,32"; "none" is the empty list.
void parse(const std::string& text, std::vector<int>& values);

/// A command, or the program itself. The variables that options write to must live as long as the action:
/// keep them in a `std::shared_ptr` that it captures.
class Command {
 public:
  using Setter = std::function<void(const std::string&)>;

  explicit Command(CLI::App& app) : app_(&app) {}

  [[nodiscard]] Command subcommand(const std::string& name, const std::string& help) const;
  /// Options added from here on stand under this heading in the help.
  void heading(const std::string& title) const;

  /// `names` is as in "-o,--output". A name without dashes is an argument: "MODEL" is required, and "[SUITE]"
  /// is not. A comma in `placeholder` marks a list, which may have spaces after its commas without quotes.
  void custom(const std::string& names, const std::string& placeholder, const std::string& help,
              Setter set) const;
  void flag(const std::string& names, const std::string& help, std::function<void()> set) const;

  template <class T>
  void option(const std::string& names, const std::string& placeholder, T& value,
              const std::string& help) const {
    custom(names, placeholder, help, [&value](const std::string& text) { parse(text, value); });
  }

  /// Ends the help.
  void footer(const std::string& text) const;
  /// Adds --device and --threads, and --json if the command `reports`.
  void common(Common& common, bool reports = true) const;
  /// Adds the options that settle what a table file leaves ambiguous.
  void reading(ReadOptions& options) const;
  /// What the command does. It fails by throwing.
  void action(std::function<void()> run) const;

 private:
  CLI::App* app_;
};

/// `value * factor`, or null.
Json optional_number(std::optional<double> value, double factor = 1);

/// Prints a line of results on standard output.
void print(std::string_view line);
/// Prints the command's one document on standard output.
void print_json(const Json& document);
/// Prints a line of progress or advice on standard error.
void say(std::string_view line);

/// Says why a command that would use every device uses only the CPU.
void say_if_no_gpu(Device requested);

/// Shows how far a job is while it lives: a bar on a terminal, and elsewhere a line every few seconds.
class ProgressBar {
 public:
  struct Status {
    double share_done = 0;
    std::string text;
  };
  /// Takes what `RunOptions::progress` is told.
  using Describe = std::function<Status(std::int64_t done, std::int64_t total, double value)>;

  explicit ProgressBar(std::string label);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// `run`, reporting to this bar.
  RunOptions watch(RunOptions run, Describe describe = epochs);

 private:
  static Status epochs(std::int64_t done, std::int64_t total, double loss);

  struct State;
  std::unique_ptr<State> state_;
};

/// Throws if writing `output` would replace one of `others`.
void refuse_to_replace(const std::string& output, const std::vector<std::string>& others);

void add_fit(Command program);
void add_predict(Command program);
void add_generate(Command program);
void add_profile(Command program);
void add_matmul(Command program);
void add_stencil(Command program);
void add_data(Command program);
void add_info(Command program);
void add_bench(Command program);
void add_demo(Command program);

/// Parses the arguments and runs a command; `add_commands` says which there are. Returns the exit status.
int run_program(int argc, char** argv, void (*add_commands)(Command program));

}  // namespace indwell::cli
