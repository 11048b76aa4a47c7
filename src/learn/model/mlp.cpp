#include "learn/model/mlp.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "indwell/error.hpp"
#include "learn/model/names.hpp"
#include "learn/network/checks.hpp"
#include "learn/network/loss.hpp"

namespace indwell::model {
namespace {

Architecture shape(const MlpOptions& options, const Dataset& data, const Target& target) {
  const bool many_labels = target.labels.size() > 2;
  const Loss usual = target.task == Task::regress ? Loss::squared_error
                     : many_labels                ? Loss::softmax_cross_entropy
                                                  : Loss::binary_cross_entropy;
  const Loss loss = options.loss.value_or(usual);
  if (loss != usual && !(target.task == Task::regress && loss == Loss::poisson) &&
      !(target.task == Task::classify && loss == Loss::softmax_cross_entropy)) {
    throw InputError(fmt::format("the loss {} does not suit this target; use {}, or another --task",
                                 name_of(loss), name_of(usual)));
  }
  Architecture architecture{options.hidden, options.activation, loss, options.bias};
  architecture.widths.insert(architecture.widths.begin(), static_cast<int>(data.features.cols));
  architecture.widths.push_back(
      static_cast<int>(loss == Loss::softmax_cross_entropy ? std::ssize(target.labels) : data.targets.cols));
  return architecture;
}

}  // namespace

MlpLearner::MlpLearner(MlpOptions options) : options_(std::move(options)) {}

Estimator MlpLearner::learn(const Dataset& data, const Target& target, const RunOptions& run) {
  settings = options_.training;
  settings.epochs = options_.epochs.value_or(40);
  settings.batch_size = options_.batch_size.value_or(128);
  settings.learning_rate = options_.learning_rate.value_or(0.01);
  settings.weight_decay = options_.weight_decay.value_or(0.01);
  Network network = Network::random(shape(options_, data, target), settings.seed, options_.initializer);
  report = fit(network, data, settings, run);
  return network;
}

}  // namespace indwell::model
