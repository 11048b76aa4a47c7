#include "llm/engine.hpp"

#include "indwell/error.hpp"

namespace indwell::llm {

std::unique_ptr<Engine> gpu_engine(const Weights&, const RunOptions&) {
  throw Error("language models do not run on a GPU yet; use the CPU");
}

}  // namespace indwell::llm
