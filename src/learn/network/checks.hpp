// Each of these throws an InputError that names the first thing that is wrong.
#pragma once

#include "indwell/network.hpp"

namespace indwell::network {

void check(const Architecture& architecture);
void check(const Network& network);
void check(const TrainingOptions& options);
void check(const OptimizerState& state, const Network& network);
void check_shapes(const Architecture& architecture, const Dataset& data);
void check_shape(const Architecture& architecture, MatrixView features);
/// `features` may be anywhere.
void check_features(MatrixView features, const RunOptions& run);
/// `targets` and `weights` are on the host.
void check_targets(const Architecture& architecture, MatrixView targets, MatrixView weights);

}  // namespace indwell::network
