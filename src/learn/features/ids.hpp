// Tells numbers that identify the rows from measurements. In a sorted table, an id gives the answer away.
#pragma once

#include <cstdint>
#include <span>

#include "indwell/table.hpp"

namespace indwell::features {

enum class Identifies : std::uint8_t { no, perhaps, surely };

/// `sample` is spread evenly, and in order, over `count` of the column's values.
Identifies identifies_rows(const Column& column, std::span<const float> sample, std::size_t count);

}  // namespace indwell::features
