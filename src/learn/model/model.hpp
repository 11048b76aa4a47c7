#pragma once

#include "indwell/model.hpp"
#include "learn/features/encoder.hpp"

namespace indwell::model {

/// Throws if the model's parts do not fit each other.
void check(const Model& model);

/// One answer for each of `rows`, in order, from an encoder that has the model's preparation.
Prediction predict_rows(const Model& model, const features::Encoder& encoder, const features::Rows& rows,
                        bool probabilities, const RunOptions& run);

}  // namespace indwell::model
