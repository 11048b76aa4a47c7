#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "cli/profiler.hpp"
#include "core/placement.hpp"
#include "llm/loaded.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::cli {
namespace {

struct Arguments {
  Common common;
  std::string model, tokenizer, prompt;
  std::optional<WeightType> weights;
  Sampling sampling;
  std::int64_t steps = 256;
  bool profile = false;
  std::optional<std::string> folder;
};

/// Replaces values that are out of range, as llama2.c does.
Sampling settle(Sampling sampling) {
  sampling.temperature = std::max(sampling.temperature, 0.0F);
  if (sampling.top_p < 0 || sampling.top_p > 1) {
    say(fmt::format("note: -p {} is not from 0 to 1, so the default is used", sampling.top_p));
    sampling.top_p = Sampling().top_p;
  }
  // Small enough for llama2.c's -s to take as well.
  if (sampling.seed == 0)
    sampling.seed = 1 + std::chrono::system_clock::now().time_since_epoch().count() % INT32_MAX;
  return sampling;
}

int positions(std::int64_t steps, int context) {
  return steps <= 0 || steps > context ? context : static_cast<int>(steps);
}

LanguageModel open_model(const Arguments& arguments) {
  RunOptions run = arguments.common.run;
  llm::ModelFiles files = llm::read_files(arguments.model, arguments.tokenizer, run);
  if (!files.tokenizer)
    throw InputError("there is no tokenizer.bin in the working folder or beside the model; name one with -z");
  // Only a GPU has a power meter.
  if (arguments.profile) run.device = gpu_if_allowed(run.device).value_or(Device::cpu());
  const LanguageModelOptions options{
      .weights = arguments.weights,
      .expected_tokens = positions(arguments.steps, files.weights.shape.context)};
  return llm::load(std::move(files.weights), options, run, std::move(files.tokenizer));
}

/// Whether standard output and standard error lead to one terminal, pipe or file.
bool streams_meet() {
  struct stat out = {}, error = {};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &error) == 0 &&
         out.st_dev == error.st_dev && out.st_ino == error.st_ino;
}

/// Text on standard output, as it comes. Tokens that come faster than a screen refreshes share a write.
class TextOutput {
 public:
  /// `opening` waits for what follows it, so that a generation that fails at once prints nothing.
  TextOutput(std::string opening, bool shown) : text_(std::move(opening)), shown_(shown) {}

  void add(std::string_view text, double now) {
    text_ += text;
    if (now < due_) return;
    flush();
    due_ = now + 0.01;
  }

  /// Says `line` after the text so far and, where both show in one place, on a line of its own.
  void interrupt(const std::string& line) {
    flush();
    say(shared_ ? '\n' + line : line);
  }

  /// Ends the line.
  void finish() {
    if (shown_) text_ += '\n';
    flush();
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void flush() {
    if (shown_) out_.write(std::string_view(text_).substr(written_));
    written_ = text_.size();
  }

  io::OutputFile out_{"-"};
  std::string text_;
  std::size_t written_ = 0;
  double due_ = 0;
  bool shown_, shared_ = shown_ && streams_meet();
};

struct Generated {
  std::vector<Token> ids;
  Arrivals arrivals;
};

Generated stream_text(const LanguageModel& model, std::span<const Token> prompt,
                      const GenerateOptions& options, TextOutput& output, Profiler* profiler) {
  Generated result;
  const measure::Stopwatch clock;
  try {
    TokenStream stream = model.stream(prompt, options);
    while (const std::optional<GeneratedToken> token = stream.next()) {
      result.arrivals.add(clock.seconds());
      result.ids.push_back(token->id);
      output.add(token->text, result.arrivals.last);
      if (profiler == nullptr) continue;
      if (const auto line = profiler->add(*token, result.arrivals)) output.interrupt(*line);
    }
  } catch (const Error&) {
    if (!result.ids.empty()) output.finish();
    throw;
  }
  output.finish();
  return result;
}

void generate(const Arguments& arguments) {
  if (arguments.folder && !arguments.profile) say("note: nothing is saved in -r's folder without --profile");
  const Sampling sampling = settle(arguments.sampling);
  const LanguageModel model = open_model(arguments);
  std::vector<Token> prompt = model.tokenize_prompt(arguments.prompt);

  // Each step gives one more token, be it the prompt's next one or a new one.
  const int steps = positions(arguments.steps, model.shape().context);
  const int room = steps + 1 - static_cast<int>(prompt.size());
  if (room <= 0) {
    const std::string problem =
        fmt::format("-n counts the prompt's {} tokens too, so {} leaves none to generate; raise it",
                    prompt.size(), steps);
    if (arguments.profile) throw UsageError(problem);
    say("note: " + problem);
  }
  const std::string echo = model.detokenize(std::span(prompt).first(prompt.size() + std::min(room, 0)));
  const GenerateOptions options{
      .max_tokens = std::max(room, 0), .sampling = sampling, .profile = arguments.profile};

  std::unique_ptr<Profiler> profiler;
  if (arguments.profile) {
    profiler = std::make_unique<Profiler>(model, arguments.folder.value_or(default_profile_folder),
                                          arguments.common.run.threads);
    refuse_to_replace(profiler->path(), {arguments.model, arguments.tokenizer});
  }
  const bool seeded = sampling.temperature > 0;
  say(fmt::format("device: {}, weights: {}{}", model.device().name(), name_of(model.weight_type()),
                  seeded ? fmt::format(", seed: {}", sampling.seed) : ""));

  TextOutput output(echo, !arguments.common.json);
  const auto [ids, arrivals] = stream_text(model, prompt, options, output, profiler.get());
  const std::optional<double> rate = arrivals.tokens_per_second();
  if (rate) say(fmt::format("achieved tok/s: {:f}", *rate));

  Json profile;
  if (profiler) {
    const ProfileReport report = profiler->finish(prompt, options, arrivals);
    if (!arguments.common.json) say('\n' + report.text());
    profile = report.json();
    profile["csv"] = profiler->path().string();
  }
  if (!arguments.common.json) return;
  print_json({{"text", output.text()},
              {"completion", output.text().substr(echo.size())},
              {"prompt_tokens", prompt},
              {"tokens", ids},
              {"ended_by", arrivals.count < options.max_tokens ? "stop" : "length"},
              {"device", model.device().name()},
              {"weights", name_of(model.weight_type())},
              {"seed", seeded ? Json(sampling.seed) : Json()},
              {"first_token_ms", rate ? Json(1e3 * arrivals.first) : Json()},
              {"tokens_per_second", optional_number(rate)},
              {"profile", profile}});
}

/// Reads any number but NaN as the nearest finite float.
Command::Setter number_into(float& value) {
  return [&value](const std::string& text) {
    constexpr double most = std::numeric_limits<float>::max();
    double number = 0;
    parse(text, number);
    if (std::isnan(number)) throw InputError("a number");
    value = static_cast<float>(std::clamp(number, -most, most));
  };
}

}  // namespace

void add_generate(Command program) {
  const auto arguments = std::make_shared<Arguments>();
  Sampling& sampling = arguments->sampling;
  const Command command = program.subcommand("generate", "Continue a prompt with a llama2.c checkpoint");
  command.option("MODEL", "", arguments->model, "A legacy, version 1 or version 2 checkpoint");
  command.option("-z,--tokenizer", "FILE", arguments->tokenizer,
                 "Default: tokenizer.bin, here or beside the model");
  command.option("-i,--prompt", "TEXT", arguments->prompt, "What to continue");
  command.option("-n,--steps", "N", arguments->steps,
                 "Positions to run, with the prompt's; 0 is the whole context (default: 256)");
  command.option("--weights", "TYPE", arguments->weights, "Convert to f32, f16, bf16 or int8 on loading");
  command.custom("-m,--mode", "MODE", "Only generate",
                 [](const std::string& text) { parse_choice(text, spelt("generate")); });
  command.heading("Sampling");
  command.custom("-t,--temperature", "X", "0 takes the likeliest token (default: 1)",
                 number_into(sampling.temperature));
  command.custom("-p,--top-p", "X",
                 "The share of probability to sample from; 0 and 1 keep all (default: 0.9)",
                 number_into(sampling.top_p));
  command.custom("--top-k", "N", "Keep only the N likeliest tokens (default: 0, which keeps all)",
                 [&](const std::string& text) {
                   parse(text, sampling.top_k);
                   if (sampling.top_k < 0) throw InputError("a whole number from 0 up");
                 });
  command.custom("-s,--seed", "N", "Default, and for 0: from the clock", [&](const std::string& text) {
    // A negative seed wraps around, as in llama2.c.
    const bool negative = text.starts_with('-');
    parse(text.substr(negative ? 1 : 0), sampling.seed);
    if (negative) sampling.seed = -sampling.seed;
  });
  command.heading("Profiling");
  command.flag("--profile", "Report time by operation, bandwidth and power, on a GPU if there is one",
               [&profile = arguments->profile] { profile = true; });
  command.option("-r,--results", "DIR", arguments->folder,
                 "Where --profile saves llama_profile.csv (default: results)");
  command.common(arguments->common);
  command.action([arguments] { generate(*arguments); });
}

}  // namespace indwell::cli
