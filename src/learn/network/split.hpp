#pragma once

#include <cstdint>
#include <vector>

#include "indwell/network.hpp"

namespace indwell::network {

struct Split {
  /// The training rows, then the validation rows, each in the data's order.
  std::vector<std::int32_t> rows;
  int validation_rows = 0;
};

/// Holds out about `fraction` of the rows at random. If the targets (on the host) are classes, each class
/// gives its share, and keeps at least one row for training.
Split split_rows(MatrixView targets, Loss loss, double fraction, std::uint64_t seed);

}  // namespace indwell::network
