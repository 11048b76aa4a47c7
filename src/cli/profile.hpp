// A generation's profile: its file, and how it is shown.
#pragma once

#include <cmath>

#include "cli/command.hpp"
#include "io/file.hpp"

namespace indwell::cli {

inline constexpr const char *default_profile_folder = "results", *profile_file_name = "llama_profile.csv";

struct OperationName {
  std::string_view key;  ///< in files
  std::string_view label;
  bool is_product = false;
};

/// In the order of `Operation`.
inline constexpr std::array<OperationName, operation_count> operation_names{{
    {"norm_qkv_rope", "Q, K, V products, fused with RMSNorm and RoPE", true},
    {"attention", "attention"},
    {"output_residual", "output product, fused with the residual add", true},
    {"norm_gate_up_swiglu", "gate, up products, fused with RMSNorm and SwiGLU", true},
    {"down_residual", "down product, fused with the residual add", true},
    {"norm_classifier", "classifier product, fused with RMSNorm", true},
    {"sampling", "sampling"},
    {"waiting", "waiting for other blocks or threads"},
}};

struct ProfiledToken {
  GeneratedToken token;
  bool warm_up = false;
  double wall_seconds = 0;        ///< since the last token reached the host, or since the start
  double bytes = 0;               ///< of weights and cache that it needs
  double percent_of_limit = NAN;  ///< its bandwidth, of the device's
};

double total(const OperationTimes& times);
double in_products(const OperationTimes& times);

/// What the tokens after the warm-up took; if there are none, what all did.
struct Breakdown {
  int tokens = 0;
  bool warm = true;
  OperationTimes mean = {};
  double mean_bytes = 0, mean_percent_of_limit = 0;

  static Breakdown of(std::span<const ProfiledToken> tokens);
};

/// A row for each token.
void write_profile(io::OutputFile& file, std::span<const ProfiledToken> tokens);
/// Gives back only what the chart needs.
std::vector<ProfiledToken> read_profile(const std::filesystem::path& path, const ReadOptions& options,
                                        const RunOptions& run);

/// One line of a report. It is null in JSON, and left out of text, if it has no value.
struct Figure {
  std::string_view key, label;
  std::optional<double> value;
  std::string unit = {};
};

struct Section {
  std::string title;
  std::vector<Figure> figures;
  /// Why some figures have no value, under this key in JSON.
  std::string_view problem_key;
  std::string problem;
};

struct ProfileReport {
  std::vector<Section> sections;
  Breakdown breakdown;

  /// Ends with the chart.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] Json json() const;
};

}  // namespace indwell::cli
