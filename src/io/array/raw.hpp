// The .raw format, and what its reader shares with that of .npy.
#pragma once

#include <fmt/format.h>

#include "io/array/array.hpp"
#include "io/memory.hpp"
#include "io/npy.hpp"
#include "io/table/text.hpp"

namespace indwell::io {

template <class Value>
Array<Value> read_raw(InputFile& file, const RunOptions& run);

void write_raw(OutputFile& file, MatrixView matrix, std::optional<int> decimals, const RunOptions& run);

template <class Value>
void allocate(Array<Value>& array, std::int64_t count) {
  require_memory(static_cast<double>(count) * sizeof(Value), array.name);
  array.values = {new Value[count], std::default_delete<Value[]>()};
}

template <class Value>
void note_underflow(Array<Value>& array, std::int64_t count) {
  if (count == 0) return;
  array.notes.push_back(fmt::format("{} has {} too small for {}, read as 0", array.name,
                                    counted(count, "number"), type_name<Value>));
}

}  // namespace indwell::io
