#pragma once

#include <nvtx3/nvToolsExt.h>

namespace indwell::gpu {

/// An NVTX range, which Nsight's tools show and can filter by. It costs nothing without them.
class Trace {
 public:
  explicit Trace(const char* name) { nvtxRangePushA(name); }
  ~Trace() { nvtxRangePop(); }
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
};

}  // namespace indwell::gpu
