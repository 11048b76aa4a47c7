#include "bench/llm.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "bench/baselines/textbook_llama.hpp"
#include "core/gpu.hpp"
#include "core/placement.hpp"
#include "core/random.hpp"
#include "indwell/error.hpp"
#include "llm/loaded.hpp"
#include "measure/bandwidth.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::bench {
namespace {

constexpr int most_tokens = 8192, window = 64, early_position = 100, late_position = 1000, long_prompt = 512;
constexpr Sampling greedy{.temperature = 0, .top_p = 1, .seed = 1};

/// Which tokens' time is wanted.
enum class Timed : std::uint8_t { all, after_first, prompt };

struct Task {
  std::string name;
  llm::Job job;
  Timed timed = Timed::all;
  std::string compared_with = {};
};

/// The tasks of `jobs`, in the order in which they are compared.
std::vector<Task> tasks_for(const std::vector<LlmJob>& jobs, int tokens, int vocabulary) {
  const auto job = [&](int prompt_length, int count, Sampling sampling = greedy) {
    llm::Job result;
    const Random random(0, Purpose::synthetic_data);
    for (int i = 0; i < prompt_length; ++i)
      result.prompt.push_back(static_cast<Token>(random.bits(i) % vocabulary));
    result.count = count;
    result.sampling = sampling;
    return result;
  };
  const auto wanted = [&](LlmJob kind) { return std::ranges::count(jobs, kind) > 0; };
  std::vector<Task> tasks;
  if (wanted(LlmJob::greedy)) tasks.push_back({"greedy", job(1, tokens)});
  if (wanted(LlmJob::sampled))
    tasks.push_back({"sampled", job(1, tokens, {.seed = 1}), Timed::all, "greedy"});
  if (wanted(LlmJob::context)) {
    tasks.push_back({"position-100", job(early_position - window / 2, window + 1), Timed::after_first});
    tasks.push_back(
        {"position-1000", job(late_position - window / 2, window + 1), Timed::after_first, "position-100"});
  }
  if (wanted(LlmJob::prompt)) tasks.push_back({"prompt", job(long_prompt, 1), Timed::prompt});
  return tasks;
}

using Start = std::function<std::unique_ptr<llm::Decoding>(const llm::Job&)>;

/// Runs a task into `tokens`, and returns the seconds that count.
double run_once(const Start& start, const Task& task, std::vector<Token>& tokens) {
  std::unique_ptr<llm::Decoding> decoding;
  tokens.clear();
  const double first = measure::seconds_of([&] {
    decoding = start(task.job);
    tokens.push_back(decoding->next().token);
  });
  const double rest = measure::seconds_of([&] {
    while (std::ssize(tokens) < task.job.count && tokens.back() != llm::Step::not_finite)
      tokens.push_back(decoding->next().token);
  });
  return task.timed == Timed::after_first ? rest : first + rest;
}

bool agrees(const LanguageModel& reference, const llm::Job& job, std::span<const Token> tokens) {
  const int vocabulary = reference.shape().vocabulary;
  if (std::ranges::min(tokens) < 0 || std::ranges::max(tokens) >= vocabulary) return false;
  std::vector<Token> text = job.prompt;
  text.insert(text.end(), tokens.begin(), tokens.end() - 1);
  Matrix logits = reference.logits(text);
  const MatrixView rows{&logits(std::ssize(job.prompt) - 1, 0), std::ssize(tokens), vocabulary};
  const double tolerance = reference.weight_type() == WeightType::float32 ? 1e-4 : 1e-2;
  return impossible_tokens(tokens, rows, job.sampling, tolerance) == 0;
}

struct Place {
  RunOptions run;
  std::optional<double> bandwidth;
};

/// Times the ways to run one model, in one type, on one device.
class LlmContest {
 public:
  LlmContest(std::string model, LanguageModel reference, Place place)
      : model_(std::move(model)), reference_(std::move(reference)), place_(std::move(place)) {}

  LlmResult time(const char* implementation, const Start& start, const Task& task) {
    std::vector<Token> tokens;
    Task warm_up = task;
    warm_up.job.prompt.resize(std::min<std::size_t>(task.job.prompt.size(), window));
    warm_up.job.count = std::min(task.job.count, 2);
    run_once(start, warm_up, tokens);
    const double seconds = measure::median_of(5, 0.25, [&] { return run_once(start, task, tokens); });

    const int count = task.timed == Timed::prompt ? static_cast<int>(task.job.prompt.size())
                      : task.timed == Timed::all  ? task.job.count
                                                  : task.job.count - 1;
    LlmResult result{model_, implementation, task.name, reference_.weight_type(), place_.run.device,
                     count,  seconds / count};
    if (task.timed != Timed::prompt) {
      const double middle = task.job.positions() - (count - 1) / 2.0;
      const double speed = reference_.loaded().token_bytes(middle) / result.seconds;
      result.bytes_per_second = speed;
      if (place_.bandwidth) result.share_of_limit = speed / *place_.bandwidth;
    }
    result.agrees = agrees(reference_, task.job, tokens);
    compare(result, task.compared_with);
    return earlier_.emplace_back(result);
  }

 private:
  /// With its own implementation's `other_job` or, if none is named, with the textbook's same job.
  void compare(LlmResult& result, const std::string& other_job) const {
    const bool same_job = other_job.empty();
    for (const LlmResult& other : earlier_) {
      if (other.job != (same_job ? result.job : other_job)) continue;
      if (other.implementation != (same_job ? "textbook" : result.implementation)) continue;
      result.time_ratio = result.seconds / other.seconds;
      result.compared_with = same_job ? other.implementation : other.job;
    }
  }

  std::string model_;
  LanguageModel reference_;
  Place place_;
  std::vector<LlmResult> earlier_;
};

void run_rungs(const std::string& name, const llm::Weights& weights, const Place& place,
               const LlmSettings& settings, const LlmReporter& report) {
  const LanguageModel on_cpu =
      llm::load(weights, {}, {.device = Device::cpu(), .threads = place.run.threads});
  LlmContest contest(name, on_cpu, place);
  const std::vector<Task> tasks = tasks_for(settings.jobs, settings.tokens, weights.shape.vocabulary);
  if constexpr (gpu::built) {
    const bool suits =
        place.run.device.is_cuda() && weights.type == WeightType::float32 && tasks[0].name == "greedy";
    const auto textbook =
        settings.baselines && suits ? textbook_llama(weights, place.run.device, report.skipped) : nullptr;
    for (const bool in_graph : {false, true}) {
      const Start start = [&](const llm::Job& job) { return textbook->start(job, in_graph); };
      if (textbook) report.result(contest.time(in_graph ? "textbook-graph" : "textbook", start, tasks[0]));
    }
  }
  const LanguageModel model = place.run.device.is_cuda() ? llm::load(weights, {}, place.run) : on_cpu;
  const Start start = [&](const llm::Job& job) { return model.loaded().engine->start(job); };
  for (const Task& task : tasks) report.result(contest.time("indwell", start, task));
}

}  // namespace

int impossible_tokens(std::span<const Token> tokens, MatrixView logits, const Sampling& sampling,
                      double tolerance) {
  int impossible = 0;
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const std::span row(logits.data + index * logits.cols, static_cast<std::size_t>(logits.cols));
    const auto [least, most] = std::ranges::minmax(row);
    const double bar = row[tokens[index]] + 2 * tolerance * std::max(-least, most);
    if (sampling.temperature == 0) {
      impossible += bar >= most ? 0 : 1;
      continue;
    }
    // Top-p keeps a token unless those that are surely likelier pass it without its help.
    double mass = 0, likelier = 0;
    for (const float logit : row) {
      const float share = std::exp((logit - most) / sampling.temperature);
      mass += share;
      likelier += logit > bar ? share : 0;
    }
    impossible += likelier <= sampling.top_p * mass ? 0 : 1;
  }
  return impossible;
}

void llm_ladder(const LlmSettings& settings, const LlmReporter& report) {
  if (settings.tokens < 1 || settings.tokens > most_tokens || settings.jobs.empty())
    throw InputError(fmt::format("the benchmark cannot be run; give a job, and 1 to {} tokens", most_tokens));
  std::vector<NamedShape> models = settings.models;
  if (models.empty()) std::ranges::copy(stories_shapes(), std::back_inserter(models));
  for (NamedShape& model : models) {
    model.shape.context = std::max(settings.tokens, late_position + window);
    check_shape(model);
  }
  std::vector<Place> places;
  const auto add_place = [&](Device device) {
    const RunOptions run{.device = device, .threads = settings.run.threads};
    places.push_back({run, settings.limit ? std::optional(measure::memory_bandwidth(run)) : std::nullopt});
  };
  if (!settings.run.device.is_cuda()) add_place(Device::cpu());
  if (const std::optional<Device> card = gpu_if_allowed(settings.run.device)) add_place(*card);

  for (const NamedShape& model : models) {
    const llm::Weights original = random_weights(model.shape, settings.run);
    for (const WeightType type : settings.types) {
      const llm::Weights weights = convert(original, type, settings.run);
      for (const Place& place : places) run_rungs(model.name, weights, place, settings, report);
    }
  }
}

}  // namespace indwell::bench
