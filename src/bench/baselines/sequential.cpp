#include "bench/baselines/shallow_steps.hpp"

namespace indwell::bench {

double train_sequential(const ShallowJob& job) {
  HostOperations operations;
  return train_with(operations, job);
}

}  // namespace indwell::bench
