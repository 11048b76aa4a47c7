// What the training kernels are given, and how they walk through a run.
#pragma once

#include "learn/network/course.hpp"

namespace indwell::network::resident {

/// The rows that the grid works on at once: all or part of a batch, or of the validation rows.
struct Chunk {
  int epoch = -1;
  int first = 0, rows = 0;  ///< positions in the epoch, where the validation rows follow the training rows
  int batch_end = 0;
  struct alignas(4) Marks {
    bool training = false, starts_batch = false, ends_batch = true, ends_epoch = true;
  } marks;
  StepFactors factors;
  TrainingClock clock;  ///< with this chunk's step counted

  [[nodiscard]] INDWELL_PORTABLE Chunk next(const Course& course, int most_rows) const {
    const int all_rows = course.training_rows + course.validation_rows;
    const auto least = [](int a, int b) { return a < b ? a : b; };
    Chunk chunk = *this;
    chunk.epoch = epoch + (marks.ends_epoch ? 1 : 0);
    chunk.first = marks.ends_epoch ? 0 : first + rows;
    chunk.marks.training = chunk.first < course.training_rows;
    chunk.marks.starts_batch = marks.ends_batch;
    if (marks.ends_batch && chunk.marks.training) {
      const int batch = least(course.batch, course.training_rows - chunk.first);
      chunk.batch_end = chunk.first + batch;
      chunk.factors = course.stepper.next(chunk.clock, batch, course.mean_weight);
    } else if (marks.ends_batch) {
      chunk.batch_end = all_rows;
    }
    chunk.rows = least(most_rows, chunk.batch_end - chunk.first);
    chunk.marks.ends_batch = chunk.first + chunk.rows == chunk.batch_end;
    chunk.marks.ends_epoch = chunk.first + chunk.rows == all_rows;
    return chunk;
  }
};

/// Where one launch ends and the next begins.
struct Progress {
  Standing standing;
  Chunk last;
};

struct Data {
  const float *features = nullptr, *targets = nullptr;
  const float* weights = nullptr;      ///< may be null
  const std::int32_t* rows = nullptr;  ///< `Job::rows`; may be null
  const float* error_scales = nullptr;
  int inputs = 0, target_cols = 0;

  /// The data's row at `offset` in `chunk`. `order` is that of the chunk's epoch.
  [[nodiscard]] INDWELL_PORTABLE int row(const Chunk& chunk, const Permutation& order, int offset) const {
    const auto position = static_cast<std::uint32_t>(chunk.first + offset);
    const std::uint32_t number = chunk.marks.training ? order(position) : position;
    return rows != nullptr ? rows[number] : static_cast<int>(number);
  }
};

struct Run {
  Course course;
  Data data;
  Activation activation = Activation::relu;
  Loss loss = Loss::squared_error;
  int outputs = 0;

  /// Four images: the parameters, their moments, and the parameters of the best epoch.
  float *parameters = nullptr, *first_moments = nullptr, *second_moments = nullptr, *best = nullptr;
  int image_size = 0, weight_count = 0;
  int trained_count = 0;  ///< the weights, and the biases if there are any

  Progress start;
  /// The launch ends after this many chunks, or at the first place after them where it can.
  int chunk_budget = 0;
  Progress* end = nullptr;
  EpochRecord* records = nullptr;  ///< of the epochs that end in this launch

  /// On chip: each thread's sums for the epoch, kept apart between launches so that their number changes no
  /// bit.
  EpochSums* thread_sums = nullptr;
  EpochSums* block_sums = nullptr;
  unsigned* barrier = nullptr;

  /// The first rate too comes from the GPU's cosine, so that `partial_fit` and `fit` agree to the bit.
  [[nodiscard]] INDWELL_PORTABLE Standing first_standing() const {
    return start.last.epoch < 0 ? course.begin() : start.standing;
  }
};

}  // namespace indwell::network::resident
