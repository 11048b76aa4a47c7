// The losses, one output at a time. `z` is the last layer's value and `y` the target (0 or 1 for softmax).
// Each loss has its canonical link, so its derivative by z is always `output_mean - y`.
#pragma once

#include "learn/network/activation.hpp"

namespace indwell::network {

/// What softmax needs to know of the whole row; the other losses ignore it.
template <class V>
struct RowSummary {
  V largest;  ///< of z
  V log_sum;  ///< log(sum(exp(z - largest)))
};

INDWELL_PORTABLE bool is_classification(Loss loss) {
  return loss == Loss::binary_cross_entropy || loss == Loss::softmax_cross_entropy;
}

/// The predicted value or probability.
template <class V>
INDWELL_PORTABLE V output_mean(Loss loss, V z, RowSummary<V> row) {
  if (loss == Loss::squared_error) return z;
  if (loss == Loss::binary_cross_entropy) return sigmoid(z);
  return exp(loss == Loss::poisson ? z : z - row.largest - row.log_sum);
}

template <class V>
INDWELL_PORTABLE V output_loss(Loss loss, V z, V y, RowSummary<V> row) {
  if (loss == Loss::squared_error) return V(0.5F) * (z - y) * (z - y);
  if (loss == Loss::softmax_cross_entropy) return y * (row.largest - z + row.log_sum);
  if (loss == Loss::poisson) return exp(z) - y + y * (log(select(V(0) < y, y, V(1))) - z);
  return select(z < V(0), V(0), z) - z * y + log1p(exp(-abs(z)));
}

/// 1 if a classifier picks this output, else 0.
template <class V>
INDWELL_PORTABLE V output_decision(Loss loss, V z, RowSummary<V> row) {
  return loss == Loss::softmax_cross_entropy ? select(z < row.largest, V(0), V(1))
                                             : select(V(0) < z, V(1), V(0));
}

/// This output's part in a validation row's error. `scale` is the output's entry in `Job::error_scales`.
template <class V>
INDWELL_PORTABLE V output_error(Loss loss, V z, V y, RowSummary<V> row, V scale) {
  if (is_classification(loss)) return select(V(0.5F) < abs(output_decision(loss, z, row) - y), V(1), V(0));
  const V difference = (output_mean(loss, z, row) - y) * scale;
  return difference * difference;
}

/// A row's error, from the sum of its outputs' parts. The weighted mean over rows is 1 - accuracy or 1 - R^2.
template <class V>
INDWELL_PORTABLE V row_error(Loss loss, V sum) {
  return is_classification(loss) ? select(V(0) < sum, V(1), V(0)) : sum;
}

}  // namespace indwell::network
