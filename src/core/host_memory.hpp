#pragma once

#include <cstddef>

namespace indwell {

/// Uninitialised memory that starts on a cache line and, if it is large, lies in huge pages. Null if there is
/// none. `std::free` releases it.
void* allocate_on_host(std::size_t bytes);

}  // namespace indwell
