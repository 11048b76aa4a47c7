#include <algorithm>
#include <optional>

#include "learn/network/cpu/pass.hpp"
#include "learn/network/cpu/watch.hpp"

namespace indwell::network::cpu {
namespace {

/// Up to so many rows, copying the weights to where they are aligned takes longer than it saves.
constexpr int few_rows = 24;

/// Fills in `model.layers`, and returns the copies that some of them point to.
Layers view_layers(const Network& network, int rows, Model& model) {
  const Architecture& architecture = network.architecture;
  Layers copies;
  model.layers.reserve(architecture.layers());
  for (int layer = 0; layer < architecture.layers(); ++layer) {
    const int units = architecture.widths[layer + 1];
    const Source weights{network.weights(layer).data(), units};
    const bool last = layer == architecture.layers() - 1;
    // A vector may run past a hidden layer's end, but not past the next one's, which is at least `units` on.
    if (rows <= few_rows && (last ? !takes_dot_products(architecture) : units >= model.kernels.lanes)) {
      model.layers.push_back(
          {last ? Scalars::transposed(weights) : Scalars::of(weights), network.biases(layer).data()});
    } else {
      copies.emplace_back(architecture, layer, model.kernels.lanes).read(weights.data);
      model.layers.push_back(LayerView::of(copies.back()));
    }
  }
  return copies;
}

}  // namespace

void predict(const Network& network, MatrixView features, Answer answer, Matrix& answers,
             const RunOptions& run) {
  const Selection all{0, static_cast<int>(features.rows)};
  Model model{network.architecture};
  const Layers copies = view_layers(network, all.count, model);
  const double row_work = forward_work(network.architecture);
  Team team(threads_for(row_work * all.count, run));
  Watch watch(run, team);

  const int chunk = std::min(chunk_rows(network.architecture), round_up(ceil_div(all.count, team.size()), 8));
  std::vector<std::optional<Pass>> passes(team.size());
  for_each_chunk(all, chunk, row_work, team, watch, [&](Selection rows, int member) {
    if (!passes[member]) passes[member].emplace(model, std::min(chunk, all.count), Pass::Purpose::prediction);
    passes[member]->answer(features, rows, answer, answers);
  });
}

}  // namespace indwell::network::cpu
