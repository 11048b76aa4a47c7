#pragma once

#include "cli/profile.hpp"
#include "measure/power.hpp"

namespace indwell::cli {

/// When a generation's tokens reached the host, in seconds from its start.
struct Arrivals {
  int count = 0;
  double first = 0, last = 0;

  void add(double seconds) {
    if (count++ == 0) first = seconds;
    last = seconds;
  }

  /// After the first token, which also waits for the prompt, unless there is no other.
  [[nodiscard]] std::optional<double> tokens_per_second() const {
    if (count == 0) return std::nullopt;
    return count == 1 ? 1 / first : (count - 1) / (last - first);
  }
};

/// Follows one generation, for `--profile`.
class Profiler {
 public:
  /// Makes `folder`, and measures the card's idle power.
  Profiler(const LanguageModel& model, const std::filesystem::path& folder, int threads);

  /// Returns a line of progress, if one is due.
  std::optional<std::string> add(const GeneratedToken& token, const Arrivals& arrivals);

  /// Saves the CSV. Then measures power, over repeats that decode as many positions as `prompt` and `options`
  /// allow, and last the device's bandwidth.
  ProfileReport finish(std::span<const Token> prompt, GenerateOptions options, const Arrivals& arrivals);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  [[nodiscard]] Section sustained(std::span<const Token> prompt, const GenerateOptions& options);
  [[nodiscard]] Section speed(const Breakdown& breakdown, std::size_t prompt_length, const Arrivals& arrivals,
                              double limit, const std::string& problem) const;

  LanguageModel model_;
  RunOptions run_;
  std::filesystem::path path_;
  io::OutputFile file_;
  measure::PowerMeter meter_;
  std::vector<ProfiledToken> tokens_;
  double last_arrival_ = 0;
  std::size_t reported_ = 0;  ///< tokens before the last line of progress
};

}  // namespace indwell::cli
