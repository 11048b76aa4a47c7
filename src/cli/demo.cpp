#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bench/llm.hpp"
#include "bench/matmul.hpp"
#include "bench/stencil.hpp"
#include "bench/synthetic.hpp"
#include "cli/command.hpp"
#include "core/placement.hpp"
#include "indwell/model.hpp"
#include "measure/stopwatch.hpp"

namespace indwell::cli {
namespace {

constexpr std::int64_t training_rows = 25'600, test_rows = 5'000;

struct Check {
  std::string workload, finding;
  double seconds = 0;
  bool passed = false;
};

MatrixView first_rows(const Matrix& matrix) { return {matrix.data(), training_rows, matrix.cols()}; }
MatrixView last_rows(const Matrix& matrix) {
  return {matrix.data() + training_rows * matrix.cols(), test_rows, matrix.cols()};
}

/// The mean over the held-out rows of `term(answer, target)`.
double held_out_mean(const Matrix& answers, const bench::SyntheticSet& set, auto term) {
  double sum = 0;
  for (std::int64_t row = 0; row < test_rows; ++row)
    sum += term(answers(row, 0), set.targets(training_rows + row, 0));
  return sum / test_rows;
}

double train(Network& network, const bench::SyntheticSet& set, int batch, int epochs, const RunOptions& run) {
  const TrainingOptions options{.epochs = epochs,
                                .batch_size = batch,
                                .optimizer = Optimizer::adamw,
                                .learning_rate = 0.01,
                                .schedule = Schedule::cosine,
                                .patience = TrainingOptions::never_stop};
  return measure::seconds_of(
      [&] { fit(network, {first_rows(set.features), first_rows(set.targets)}, options, run); });
}

std::vector<Check> network_checks(const RunOptions& run) {
  const bench::SyntheticSet convex = bench::convex_set(training_rows + test_rows);
  Network regressor = Network::random({.widths = {32, 256, 1}});
  const double regress_seconds = train(regressor, convex, 256, 50, run);
  const Matrix values = predict(regressor, last_rows(convex.features), run);
  const double mean = held_out_mean(values, convex, [](double /*answer*/, double y) { return y; });
  const double r2 =
      1 -
      held_out_mean(values, convex, [](double answer, double y) { return (answer - y) * (answer - y); }) /
          held_out_mean(values, convex, [&](double /*answer*/, double y) { return (y - mean) * (y - mean); });

  const bench::SyntheticSet clusters = bench::cluster_set(training_rows + test_rows);
  Network classifier = Network::random({.widths = {32, 64, 32, 4}, .loss = Loss::softmax_cross_entropy});
  const double classify_seconds = train(classifier, clusters, 64, 20, run);
  const double accuracy = held_out_mean(classify(classifier, last_rows(clusters.features), run), clusters,
                                        [](float answer, float y) { return answer == y ? 1 : 0; });

  // A model trained anywhere predicts the same on the CPU.
  double worst = 0;
  const double reopen_seconds = measure::seconds_of([&] {
    const Model model = Model::from_bytes(Model{Preparation::identity(32), Target{}, regressor}.to_bytes());
    const Prediction again =
        model.predict(last_rows(convex.features), {}, {.device = Device::cpu(), .threads = run.threads});
    for (std::int64_t row = 0; row < test_rows; ++row) {
      worst = std::max(worst, std::abs(again.values[static_cast<std::size_t>(row)] - values(row, 0)));
    }
  });

  return {{"regress, 32-256-1, 50 epochs", fmt::format("held-out R^2 {:.3f}", r2), regress_seconds, r2 > 0.9},
          {"classify, 32-64-32-4, 20 epochs", fmt::format("held-out accuracy {:.3f}", accuracy),
           classify_seconds, accuracy > 0.99},
          {"save, open, predict on the CPU", fmt::format("largest difference {:.1e}", worst), reopen_seconds,
           worst < 1e-3}};
}

Check matmul_check(const RunOptions& run) {
  const bench::MatmulResult result = bench::time_matmul({1024, 1024, 1024}, run);
  return {"matmul, 1024 x 1024 x 1024",
          fmt::format("{:.0f} GFLOP/s, relative error {:.1e}", result.gflops(), result.error), result.seconds,
          result.correct};
}

Check decode_check(const RunOptions& run) {
  const bench::LlmSettings settings{.models = {bench::stories_shapes()[0]},
                                    .types = {WeightType::float32},
                                    .jobs = {bench::LlmJob::greedy},
                                    .tokens = 64,
                                    .baselines = false,
                                    .limit = false,
                                    .run = run};
  bench::LlmResult result;
  bench::llm_ladder(settings, {[&](const bench::LlmResult& only) { result = only; }, {}});
  return {"decode 64 tokens, random Llama 15M",
          fmt::format("{:.0f} tokens/s, {} the likeliest by the CPU's logits", 1 / result.seconds,
                      result.agrees ? "all" : "not all"),
          result.seconds * result.tokens, result.agrees};
}

Check stencil_check(const RunOptions& run) {
  const bench::StencilSettings settings{
      .mode = bench::StencilMode::tuned, .shape = {128, 128, 128}, .steps = 100, .run = run};
  bench::StencilTiming result;
  bench::climb({bench::stencil_rungs(settings, {}).back()}, settings,
               [&](const bench::StencilTiming& only) { result = only; });
  return {"stencil, 128^3 cells, 100 steps",
          fmt::format("{:.1f} GCell/s, largest error {:.1e}", result.gcells(), result.error), result.seconds,
          result.correct};
}

void run_demo(const Common& common) {
  std::vector<Device> devices;
  if (!common.run.device.is_cuda()) devices.push_back(Device::cpu());
  if (const std::optional<Device> card = gpu_if_allowed(common.run.device)) devices.push_back(*card);
  say_if_no_gpu(common.run.device);
  if (!common.json)
    print(fmt::format(
        "Networks, trained on {} synthetic rows, a matrix product, a language model, and a stencil:",
        training_rows));

  Json results = Json::array();
  bool passed = true;
  for (const Device device : devices) {
    RunOptions run = common.run;
    run.device = device;
    std::vector<Check> checks = network_checks(run);
    checks.push_back(matmul_check(run));
    checks.push_back(decode_check(run));
    checks.push_back(stencil_check(run));
    for (const Check& check : checks) {
      passed = passed && check.passed;
      results.push_back({{"workload", check.workload},
                         {"device", device.name()},
                         {"time_ms", 1e3 * check.seconds},
                         {"finding", check.finding},
                         {"passed", check.passed}});
      if (common.json) continue;
      print(fmt::format("  {:<4}  {:<7} {:<34} {:>8.2f} ms  {}", check.passed ? "PASS" : "FAIL",
                        device.name(), check.workload, 1e3 * check.seconds, check.finding));
    }
  }
  if (common.json) print_json({{"passed", passed}, {"checks", results}});
  if (!passed) throw Error("a check failed; please report this, with the output of 'indwell info'");
  if (!common.json)
    say("Next, try your own table: indwell fit mlp FILE.csv --target NAME -o model.safetensors");
}

}  // namespace

void add_demo(Command program) {
  const auto common = std::make_shared<Common>();
  const Command command = program.subcommand("demo", "Run and check every workload on built-in data");
  command.common(*common);
  command.action([common] { run_demo(*common); });
}

}  // namespace indwell::cli
