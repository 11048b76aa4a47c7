#pragma once

#include <vector>

#include "io/table/plan.hpp"
#include "io/table/window.hpp"

namespace indwell::io {

/// Completes, from the rows at the start of `window`, the plans that have no kind yet. Returns the decimal
/// mark.
std::optional<char> plan_columns(const Window& window, char separator, std::span<ColumnPlan> plans,
                                 const ReadOptions& options);

/// Reads every row from `window` on, in parallel. A column that is not wanted comes back without values.
std::vector<Column> read_body(Window& window, char separator, std::span<ColumnPlan> plans,
                              const ReadOptions& options, const RunOptions& run);

}  // namespace indwell::io
