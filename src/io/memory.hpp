#pragma once

#include <string_view>

namespace indwell::io {

/// Throws unless `bytes` more fit in the host's free memory and the container's limit. Linux would grant
/// them, and kill the process later. `purpose` starts the message, as in "the 9 x 9 product", and
/// `remedy` ends it.
void require_memory(double bytes, std::string_view purpose, std::string_view remedy = "use smaller matrices");

}  // namespace indwell::io
