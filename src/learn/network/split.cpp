#include "learn/network/split.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/random.hpp"
#include "indwell/error.hpp"
#include "learn/network/loss.hpp"

namespace indwell::network {

Split split_rows(MatrixView targets, Loss loss, double fraction, std::uint64_t seed) {
  const auto count = static_cast<std::uint32_t>(targets.rows);
  const bool stratified = is_classification(loss) && targets.cols == 1;
  const auto stratum = [&](std::uint32_t row) { return stratified ? targets.data[row] : 0; };

  // Rounding the running total, not each class, makes the shares add up.
  std::map<float, std::int64_t> quota;
  for (std::uint32_t row = 0; row < count; ++row) ++quota[stratum(row)];
  Split split;
  std::int64_t seen = 0;
  for (auto& [label, rows] : quota) {
    seen += rows;
    const auto due = static_cast<std::int64_t>(std::ceil(fraction * static_cast<double>(seen) - 1e-9));
    rows = std::min(due - split.validation_rows, rows - 1);
    split.validation_rows += static_cast<int>(rows);
  }
  if (split.validation_rows == 0) {
    throw InputError(fmt::format("{} rows are too few to hold some out; train without validation", count));
  }

  std::vector<bool> held_out(count);
  const Permutation order = Permutation(count).keyed(Random(seed, Purpose::split));
  for (std::uint32_t position = 0; position < count; ++position) {
    const std::uint32_t row = order(position);
    held_out[row] = quota[stratum(row)]-- > 0;
  }
  split.rows.reserve(count);
  for (const bool part : {false, true}) {
    for (std::uint32_t row = 0; row < count; ++row) {
      if (held_out[row] == part) split.rows.push_back(static_cast<std::int32_t>(row));
    }
  }
  return split;
}

}  // namespace indwell::network
