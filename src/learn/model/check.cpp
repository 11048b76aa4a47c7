#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "indwell/error.hpp"
#include "learn/model/model.hpp"
#include "learn/network/checks.hpp"
#include "learn/network/loss.hpp"

namespace indwell::model {
namespace {

void require(bool condition, std::string_view what) {
  if (!condition) throw InputError(fmt::format("the model's {}", what));
}

bool is_finite(float value) { return std::isfinite(value); }

bool is_usable(Scaling scaling) { return std::isfinite(scaling.center) && std::isnormal(scaling.scale); }

void check_preparation(const Preparation& preparation) {
  std::set<int> taken;
  const auto claim = [&](int position) {
    require(position >= 0 && position < preparation.table_width && taken.insert(position).second,
            "column positions clash, or lie outside its table");
  };
  std::ranges::for_each(preparation.answer_positions, claim);
  for (const Feature& feature : preparation.features) {
    claim(feature.position);
    for (const auto& [category, values] : feature.effects) {
      require(
          values.size() == feature.effects.begin()->second.size() && std::ranges::all_of(values, is_finite),
          "features have effects that are not finite, or differ in number");
    }
    const auto [lowest, highest] = feature.bounds.value_or(Bounds{0, 0});
    require(lowest <= highest && std::isfinite(highest - lowest),
            "features have bounds that are not finite, or not in order");
    require(is_usable(feature.scaling) && std::isfinite(feature.fill.value_or(0)),
            "features have a scaling or fill that is not finite");
  }
}

void check_estimator(const Network& network, const Preparation& preparation,
                     const std::optional<Target>& target) {
  network::check(network);
  const Loss loss = network.architecture.loss;
  const auto outputs = static_cast<std::size_t>(network.architecture.outputs());
  require(std::ranges::all_of(network.parameters, is_finite), "weights are not all finite");
  require(network.architecture.inputs() == preparation.width(),
          "features do not make as many inputs as its network takes");
  if (!target) return require(false, "network has no target");
  const std::size_t labels = target->labels.size();
  const bool one_binary = loss == Loss::binary_cross_entropy && outputs == 1 && (labels == 1 || labels == 2);
  require(target->task == Task::regress ? !network::is_classification(loss)
          : target->task == Task::classify
              ? one_binary || (loss == Loss::softmax_cross_entropy && labels == outputs)
              : loss == Loss::binary_cross_entropy,
          "task and labels do not fit its network's loss and outputs");
  require(target->names.empty() || target->names.size() == (target->task == Task::classify ? 1 : outputs),
          "target names do not fit its outputs");
  require((target->scalings.empty() || target->scalings.size() == outputs) &&
              std::ranges::all_of(target->scalings, is_usable),
          "target scalings do not fit its outputs");
}

}  // namespace

void check(const Model& model) {
  check_preparation(model.preparation);
  std::visit([&](const auto& estimator) { check_estimator(estimator, model.preparation, model.target); },
             model.estimator);
}

}  // namespace indwell::model
