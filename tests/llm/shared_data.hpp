#pragma once

#include <cstdlib>
#include <filesystem>

namespace indwell::llm_test {

/// The folder of real checkpoints and tokenizers; empty if there is none.
inline std::filesystem::path llama_data() {
  const char* folder = std::getenv("INDWELL_TEST_DATA");
  return folder != nullptr ? std::filesystem::path(folder) / "llama" : "";
}

}  // namespace indwell::llm_test
