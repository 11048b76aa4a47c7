// The host's part in training on a GPU: it uploads once, launches kernels for some 50 ms at a time, and
// downloads the result.
#include <algorithm>
#include <chrono>

#include "core/cancel.hpp"
#include "learn/network/cuda/deep_tasks.hpp"
#include "learn/network/cuda/layered.hpp"
#include "learn/network/cuda/strategy.hpp"
#include "learn/network/engine.hpp"

namespace indwell::network::resident {
namespace {

constexpr double launch_seconds = 0.05;
/// For the first launch, before any has been timed. Other cards may take several times an H100's cycles.
constexpr double first_launch_cycles = 2e7;
constexpr int most_chunks = 1 << 15;

Run describe(gpu::Scope& scope, const Job& job) {
  const Architecture& architecture = job.network.architecture;
  Run run;
  run.course = job.course;
  run.activation = architecture.activation;
  run.loss = architecture.loss;
  run.outputs = architecture.outputs();
  run.data = {.features = scope.resident(job.data.features),
              .targets = scope.resident(job.data.targets),
              .weights = job.data.weights.size() > 0 ? scope.resident(job.data.weights) : nullptr,
              .rows = scope.upload(job.rows),
              .error_scales = scope.upload(job.error_scales),
              .inputs = architecture.inputs(),
              .target_cols = static_cast<int>(job.data.targets.cols)};
  run.start.last.clock = job.course.start;
  return run;
}

void upload_images(gpu::Scope& scope, const Job& job, const Image& image, Run& run) {
  const std::size_t size = image.total();
  run.parameters = scope.zeros<float>(4 * size);
  run.first_moments = run.parameters + size;
  run.second_moments = run.parameters + 2 * size;
  run.best = run.parameters + 3 * size;
  image.upload_parameters(scope, job.network, run.parameters);
  if (!job.state.first_moment.empty()) {
    image.upload(scope, job.state.first_moment, run.first_moments);
    image.upload(scope, job.state.second_moment, run.second_moments);
  }
  run.image_size = image.size;
  run.weight_count = image.weight_count;
  run.trained_count = image.trained;
}

/// For a large network, first touching this memory takes milliseconds, which the GPU's work can hide.
void make_room(const Job& job, Outcome& outcome) {
  const std::size_t count = job.network.parameters.size();
  outcome.parameters.resize(count);
  if (moment_count(job.course.stepper.rule()) == 0) return;
  outcome.state.first_moment.resize(count);
  outcome.state.second_moment.resize(count);
}

void download_images(gpu::Scope& scope, const Run& run, const Image& image, Outcome& outcome) {
  image.download(scope, run.course.validation_rows > 0 ? run.best : run.parameters, outcome.parameters);
  image.download(scope, run.first_moments, outcome.state.first_moment);
  image.download(scope, run.second_moments, outcome.state.second_moment);
  scope.wait();
}

/// Launches until the run ends. `chunk_cycles` sizes the first launch, and each launch's time the next.
/// `launch()` returns about how many chunks it queued.
Outcome drive(gpu::Scope& scope, const Job& job, Run& run, double chunk_cycles, const RunOptions& options,
              auto launch) {
  run.records =
      scope.allocate<EpochRecord>(static_cast<std::size_t>(std::min(run.course.epochs, most_chunks)));
  run.end = scope.zeros<Progress>(1);

  Outcome outcome;
  const Standing& standing = run.start.standing;
  for (double budget = first_launch_cycles / chunk_cycles; standing.status == Status::running;) {
    obey(options.cancelled);
    run.chunk_budget = static_cast<int>(std::clamp<double>(budget, 1, most_chunks));
    const auto began = std::chrono::steady_clock::now();
    const int chunks = launch();
    make_room(job, outcome);
    run.start = scope.download(run.end, 1)[0];
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    budget = chunks * launch_seconds / took.count();

    const std::size_t ended = static_cast<std::size_t>(standing.epochs_done) - outcome.epochs.size();
    if (ended == 0) continue;
    std::ranges::copy(scope.download(run.records, ended), std::back_inserter(outcome.epochs));
    if (options.progress) options.progress(standing.epochs_done, run.course.epochs, standing.last.loss);
  }
  outcome.status = standing.status;
  outcome.state.clock = run.start.last.clock;
  outcome.state.clock.epochs += standing.epochs_done;
  return outcome;
}

}  // namespace

Outcome train(const Job& job, const RunOptions& options) {
  gpu::Scope scope(options.device, options.stream);
  Run run = describe(scope, job);
  Strategy strategy = choose_strategy(scope, job.network.architecture, run);
  const Image image(job.network.architecture, strategy.on_chip ? strategy.on_chip->slice_width() : 0);
  upload_images(scope, job, image, run);
  const auto chunk_cycles = [&](int rows) { return strategy.step_cycles / ceil_div(job.course.batch, rows); };

  Outcome outcome;
  if (strategy.on_chip) {
    OnChipPlan& plan = *strategy.on_chip;
    if (!plan.is_shallow()) plan.deep.global_tasks = scope.upload<Task>(DeepTasks(image, plan).tasks);
    if (plan.exchange == Exchange::l2) {
      plan.replica_gradients = scope.zeros<float>(image.total() * static_cast<std::size_t>(plan.replicas));
    }
    const gpu::Launch shape = plan.launch();
    run.thread_sums = scope.zeros<EpochSums>(static_cast<std::size_t>(shape.blocks) * shape.threads);
    run.block_sums = scope.allocate<EpochSums>(static_cast<std::size_t>(shape.blocks));
    run.barrier = scope.allocate<unsigned>(1);
    outcome = drive(scope, job, run, chunk_cycles(plan.rows * plan.replicas), options, [&] {
      gpu::check(cudaMemsetAsync(run.barrier, 0, sizeof(unsigned), scope.stream()));
      scope.launch(kernel_for(plan), shape, run, plan);
      return run.chunk_budget;
    });
  } else {
    LayeredTrainer trainer(scope, image, run);
    outcome =
        drive(scope, job, run, chunk_cycles(trainer.chunk_rows()), options, [&] { return trainer.launch(); });
  }
  download_images(scope, run, image, outcome);
  return outcome;
}

}  // namespace indwell::network::resident
