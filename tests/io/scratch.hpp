#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "indwell/error.hpp"

namespace indwell::testing {

/// A folder that lasts as long as a test.
class Scratch {
 public:
  Scratch() : folder_(std::filesystem::temp_directory_path() / "indwell-XXXXXX") {
    std::string name = folder_;
    folder_ = ::mkdtemp(name.data());
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::filesystem::path operator/(std::string_view name) const { return folder_ / name; }

  [[nodiscard]] std::filesystem::path file(std::string_view content,
                                           std::string_view name = "table.csv") const {
    std::ofstream(folder_ / name, std::ios::binary) << content;
    return folder_ / name;
  }

  [[nodiscard]] std::ptrdiff_t count_files() const {
    return std::distance(std::filesystem::directory_iterator(folder_), {});
  }

 private:
  std::filesystem::path folder_;
};

inline std::string content_of(const std::filesystem::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

/// Whether `call` throws an InputError whose message holds `part`.
template <class Call>
::testing::AssertionResult refuses(Call call, std::string_view part) {
  try {
    call();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "the message was: " << error.what();
  }
  return ::testing::AssertionFailure() << "nothing was refused";
}

}  // namespace indwell::testing
