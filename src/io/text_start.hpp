#pragma once

#include <string_view>

#include "io/file.hpp"

namespace indwell::io {

/// Moves past a byte order mark, and refuses what is plainly not UTF-8 text. For the message, `content` is
/// what the file should hold, as in "table", and `save` is the remedy.
void start_text(InputFile& file, std::string_view content, std::string_view save);

}  // namespace indwell::io
