// The files of llama2.c. Each reader refuses, by name, what is something else.
#pragma once

#include <vector>

#include "io/file.hpp"
#include "llm/tokenizer/tokenizer.hpp"
#include "llm/weights.hpp"

namespace indwell::llm {

/// A legacy, version 1 or version 2 checkpoint, mapped into memory unless it is a pipe.
Weights read_llama2c_checkpoint(io::InputFile& file);

/// A `tokenizer.bin`.
std::vector<Piece> read_llama2c_pieces(io::InputFile& file);

}  // namespace indwell::llm
