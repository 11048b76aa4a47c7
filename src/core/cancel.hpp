#pragma once

#include <functional>

#include "indwell/error.hpp"

namespace indwell {

/// Throws `Cancelled` if the caller has a `RunOptions::cancelled`, and it asks for that.
inline void obey(const std::function<bool()>& cancelled) {
  if (cancelled && cancelled()) throw Cancelled();
}

}  // namespace indwell
