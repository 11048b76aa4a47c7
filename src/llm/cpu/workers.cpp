#include "llm/cpu/workers.hpp"

#include "core/cancel.hpp"
#include "llm/cpu/kernels.hpp"

namespace indwell::llm::cpu {

const Kernels& current_kernels() {
  return *with_simd_level([](auto level) { return &kernels<decltype(level)::value>(); });
}

int Workers::parts_for(std::int64_t units, std::int64_t bytes) const {
  // The least that repays a helper, and the least that is worth letting others take over.
  constexpr std::int64_t least_share = 16 << 10, least_part = 256 << 10, most_parts_each = 16;
  const std::int64_t members = std::clamp<std::int64_t>(bytes / least_share, 1, size());
  if (members == 1) return 1;
  const std::int64_t each = std::clamp<std::int64_t>(bytes / members / least_part, 1, most_parts_each);
  return static_cast<int>(std::min(members * each, units));
}

void Workers::poll() {
  if (!cancelled_) return;
  const Clock::time_point now = Clock::now();
  if (now - polled_ < std::chrono::milliseconds(50)) return;
  polled_ = now;
  const FlushDenormals keep_them(false);
  obey(cancelled_);
}

void Workers::start_timing() {
  timing_ = true;
  operation_ = Operation::sampling;
  charged_ = Clock::now();
}

OperationTimes Workers::end_timing() {
  charge(operation_);
  timing_ = false;
  return std::exchange(times_, {});
}

}  // namespace indwell::llm::cpu
