#include "learn/network/cuda/layered.hpp"

#include <algorithm>

namespace indwell::network::resident {
namespace {

/// For the values of a batch's chunk; its deltas take as many again. Validation rows get a quarter.
constexpr double chunk_floats = 32e6;

/// Chunks of one kind go this many to a graph, as the card rests for 2 microseconds between graphs.
constexpr int most_repeats = 6;

/// Cuts `rows` into equal chunks.
int even_chunk(const Image& image, int rows, double floats) {
  const int chunks = ceil_div(rows, LayerBuffers::rows_within(image, floats));
  return chunks <= 1 ? rows : round_up(ceil_div(rows, chunks), 32);
}

}  // namespace

double layered_step_cycles(const Image& image, Activation activation, int batch, gpu::Limits limits) {
  constexpr double cycles_a_microsecond = 1980, other_microseconds = 10;
  const int rows = even_chunk(image, batch, chunk_floats);
  const auto layers =
      LayerBuffers(image, activation, nullptr).fed_with({nullptr, rows, image.layers.front().inputs});
  const auto time_of = [&](const LayerProduct& work) { return work.plan(limits).microseconds; };
  double microseconds = other_microseconds;
  for (std::size_t index = 0; index < layers.size(); ++index) {
    microseconds +=
        time_of(layers[index].forward()) + time_of(layers[index].weight_gradients(nullptr, false));
    if (index > 0) microseconds += time_of(layers[index].backward(layers[index - 1]));
  }
  return cycles_a_microsecond * microseconds * ceil_div(batch, rows);
}

LayeredTrainer::LayeredTrainer(gpu::Scope& scope, const Image& image, const Run& run)
    : scope_(scope),
      run_(run),
      rows_(std::max(even_chunk(image, run.course.batch, chunk_floats),
                     even_chunk(image, run.course.validation_rows, chunk_floats / 4))),
      buffers_(image, run.activation, run.parameters),
      steps_(scope, run, rows_, image.layers.front().inputs),
      one_(scope.upload<float>(std::array{1.0F})) {
  buffers_.allocate(scope, rows_, true);
}

std::optional<Chunk> LayeredTrainer::last_repeat(const Chunk& first) const {
  if (first.marks.ends_epoch) return std::nullopt;
  Chunk last = first;
  for (int repeat = 1; repeat < most_repeats; ++repeat) {
    last = last.next(run_.course, rows_);
    if (kind_of(last) != kind_of(first)) return std::nullopt;
  }
  return last;
}

int LayeredTrainer::launch() {
  const Course& course = run_.course;
  const Standing& standing = run_.start.standing;
  // The run cannot end, but by diverging, before it is out of epochs or of patience.
  int later_epochs =
      std::min(course.epochs - standing.epochs_done - 1, course.options.patience - standing.stale_epochs);
  steps_.resume(scope_);
  if (run_.start.last.epoch < 0) steps_.gather(scope_, true);
  Chunk chunk = run_.start.last;
  int count = 0;
  while (count < run_.chunk_budget && later_epochs >= 0) {
    chunk = chunk.next(course, rows_);
    const std::optional<Chunk> last =
        count + most_repeats <= run_.chunk_budget ? last_repeat(chunk) : std::nullopt;
    const int repeats = last ? most_repeats : 1;
    const auto [place, fresh] = graphs_.try_emplace({kind_of(chunk), repeats});
    if (fresh) {
      gpu::Scope main(scope_.device(), place->second, gpu::Scope::Chain::main);
      for (int turn = 0; turn < repeats; ++turn) record(place->second, main, chunk);
    }
    place->second.launch(scope_.stream());
    chunk = last.value_or(chunk);
    count += repeats;
    if (chunk.marks.ends_epoch) --later_epochs;
  }
  return count;
}

void LayeredTrainer::record(gpu::Graph& graph, gpu::Scope& main, const Chunk& chunk) {
  const LayeredSteps::Buffers& buffers = steps_.buffers();
  const std::vector<LayerRows> layers =
      buffers_.fed_with({buffers.features, chunk.rows, buffers.feature_pitch});
  const auto chain = [&](gpu::Scope::Chain kind) { return gpu::Scope(scope_.device(), graph, kind); };
  gpu::Scope weights = chain(gpu::Scope::Chain::side), biases = chain(gpu::Scope::Chain::side);

  for (const LayerRows& layer : layers) {
    main_products_.launch(main, layer.forward());
    launch_activation(main, layer);
  }
  steps_.score(main, layers.back().values, chunk.rows, layers.back().layer.outputs);

  if (chunk.marks.training) {
    // Only the update waits for a layer's gradients, so they are summed beside the deltas of those below.
    const bool add = !chunk.marks.starts_batch;
    for (std::size_t index = layers.size(); index-- > 0;) {
      const LayerRows& layer = layers[index];
      biases.follow(main);
      if (run_.trained_count > run_.weight_count)
        bias_products_.launch(biases, layer.bias_gradients(buffers.gradients, add, one_));
      if (index == 0) break;
      weights.follow(main);
      weight_products_.launch(weights, layer.weight_gradients(buffers.gradients, add));
      main_products_.launch(main, layer.backward(layers[index - 1]));
    }
    main_products_.launch(main, layers.front().weight_gradients(buffers.gradients, add));
  }

  main.follow(weights);
  main.follow(biases);
  // The next chunk is fetched beside the update, unless it is this one again.
  gpu::Scope next = chain(gpu::Scope::Chain::main);
  next.follow(main);
  steps_.gather(next, chunk.rows < run_.course.training_rows + run_.course.validation_rows);
  if (chunk.marks.training && chunk.marks.ends_batch) steps_.update(main);
  if (chunk.marks.ends_epoch) steps_.close_epoch(main);
  main.follow(next);
}

}  // namespace indwell::network::resident
