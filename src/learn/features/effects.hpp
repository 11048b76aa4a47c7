// Target encoding: in place of an indicator for each of very many categories, its mean answer.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "indwell/model.hpp"
#include "learn/features/rows.hpp"

namespace indwell::features {

using Effects = decltype(Feature::effects);

/// What a row's category may help to predict: a target's value, or whether it is one class.
using Answer = std::function<double(std::size_t row)>;

/// One effect for each answer. There are none if the categories differ no more than by chance.
Effects learn_effects(const Column& column, std::span<const std::string> categories, const Rows& rows,
                      std::span<const Answer> answers);

/// A row's own answer is part of its category's effect, which an estimator would learn to trust too far. This
/// replaces the effects in `inputs`, the encoded `rows`, by ones from other rows.
void cross_fit_effects(const Preparation& preparation, const Table& table, const Rows& rows,
                       std::span<const Answer> answers, Matrix& inputs);

/// The categories that have `effects`, in their order.
std::vector<std::string> names_in(const Effects& effects);

}  // namespace indwell::features
