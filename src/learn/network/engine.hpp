// What the front of the network asks of each device. Arguments are valid by the time they get here.
#pragma once

#include <span>
#include <vector>

#include "learn/network/course.hpp"

namespace indwell::network {

struct Job {
  const Network& network;
  /// Both moments are as long as the parameters, or both are empty, which means zero.
  const OptimizerState& state;
  /// On the host, or on the GPU that trains.
  Dataset data;
  /// The data's row for each training row, then for each validation row. Empty if all rows train.
  std::span<const std::int32_t> rows;
  /// For validating a regression: one over the spread of each output, so that errors add up to 1 - R^2.
  std::span<const float> error_scales;
  Course course;
};

struct Outcome {
  Status status = Status::running;
  std::vector<EpochRecord> epochs;
  /// Those of the best epoch if there are validation rows, else of the last.
  std::vector<float> parameters;
  OptimizerState state;
};

/// What a prediction holds: `output_mean`s, or what `classify` documents.
enum class Answer : std::uint8_t { means, classes };

namespace cpu {
Outcome train(const Job& job, const RunOptions& run);
/// `features` and `answers` are on the host.
void predict(const Network& network, MatrixView features, Answer answer, Matrix& answers,
             const RunOptions& run);
}  // namespace cpu

namespace resident {
Outcome train(const Job& job, const RunOptions& options);
/// `features` and `answers` are each on the host or on `run.device`.
void predict(const Network& network, MatrixView features, Answer answer, Matrix& answers,
             const RunOptions& run);
}  // namespace resident

}  // namespace indwell::network
