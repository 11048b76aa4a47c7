#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "indwell/network.hpp"
#include "indwell/table.hpp"

namespace indwell {

/// A number enters an estimator as (value - center) / scale.
struct Scaling {
  double center = 0, scale = 1;
  bool operator==(const Scaling&) const = default;
};

struct Bounds {
  double lowest = -std::numeric_limits<double>::infinity(), highest = std::numeric_limits<double>::infinity();
  bool operator==(const Bounds&) const = default;
};

/// How one column becomes inputs: a scaled number, or an indicator for each category and then the `effects`;
/// and last, `marks_missing`.
struct Feature {
  std::string name;
  ColumnKind kind = ColumnKind::number;
  /// The column's position in the training table, from 0.
  int position = 0;
  Scaling scaling = {};
  /// Stands in for a missing number. Without it, a missing number is an error.
  std::optional<double> fill = {};
  std::vector<std::string> categories = {};
  /// Whether one more input says that the cell was missing.
  bool marks_missing = false;
  /// A number beyond these counts as the nearer of them.
  std::optional<Bounds> bounds = {};
  /// For text with too many categories for an indicator each: the same number of further inputs for every
  /// category, which say how the targets differ in its rows. They are zero for any other.
  std::map<std::string, std::vector<float>> effects = {};

  [[nodiscard]] int width() const;
  bool operator==(const Feature&) const = default;
};

/// How a table becomes an estimator's inputs.
struct Preparation {
  std::vector<Feature> features;
  /// If false, or if a table has no header, its columns are matched by position.
  bool named = false;
  /// The number of columns in the training table, used or not.
  int table_width = 0;
  /// The positions of those that new data need not have: the targets, then the weights.
  std::vector<int> answer_positions;
  /// What else meant a missing value in the training table, such as "-999", and so does in new data.
  std::vector<std::string> missing = {};

  /// Passes `count` numbers through as they are. `names` is empty, or has one for each.
  static Preparation identity(int count, const std::vector<std::string>& names = {});

  [[nodiscard]] bool is_identity() const;
  /// The number of inputs that the features make.
  [[nodiscard]] int width() const;
  [[nodiscard]] std::vector<std::string> feature_names() const;
  bool operator==(const Preparation&) const = default;
};

/// `classify` picks one label a row; `multilabel` answers 0 or 1 for each output.
enum class Task : std::uint8_t { regress, classify, multilabel };

/// What all the labels spell: `integer` as in "-1", `real` as in "0.5" or "1.0", `boolean` as "true" and
/// "false" in any letter case.
enum class LabelType : std::uint8_t { text, integer, real, boolean };

/// What an estimator's outputs mean.
struct Target {
  Task task = Task::regress;
  /// The target columns' names, if they are known.
  std::vector<std::string> names = {};
  /// For `classify`: the classes in the estimator's order, spelt as in the training data.
  std::vector<std::string> labels = {};
  LabelType label_type = LabelType::text;
  /// For `regress`: one for each output, or none if the targets were not scaled.
  std::vector<Scaling> scalings = {};

  bool operator==(const Target&) const = default;
};

struct Prediction {
  std::int64_t rows = 0, cols = 0;
  /// Row-major: values in the target's own units, or one column of positions in `labels`, or 0 or 1 an
  /// output.
  std::vector<double> values;
  /// On the host, if asked for: a column for each label (two for two labels), or each `multilabel` output.
  Matrix probabilities;
  Device device;
  /// What the user should know, such as categories that training never saw.
  std::vector<std::string> notes;
};

struct PredictOptions {
  bool probabilities = false;
  /// For `predict_file`.
  ReadOptions read = {};
};

/// Everything needed to go from a table to answers, and the content of a model file.
///
/// To save a network that was trained on plain numbers:
///
///     Model{Preparation::identity(inputs, names), Target{.task = Task::regress}, network}.save(path);
struct Model {
  static constexpr int format_version = 1;

  Preparation preparation;
  /// Absent for an estimator that learns without one.
  std::optional<Target> target;
  /// A classifying network has a softmax output for each label, or one binary output for the second of two.
  std::variant<Network> estimator;
  /// Kept as it is for whoever saved the model; Python stores its estimator's parameters here, as JSON.
  std::string parameters = {};

  static Model load(const std::filesystem::path& path);
  /// Replaces `path` atomically. The same model always gives the same bytes.
  void save(const std::filesystem::path& path) const;
  /// The file's content, in memory.
  static Model from_bytes(std::string_view bytes);
  [[nodiscard]] std::string to_bytes() const;

  /// Matches columns by name where both sides have names, and ignores those it does not need.
  [[nodiscard]] Prediction predict(const Table& table, const PredictOptions& options = {},
                                   const RunOptions& run = {}) const;
  /// `numbers` has the training table's columns, with or without the target, or just the features.
  [[nodiscard]] Prediction predict(MatrixView numbers, const PredictOptions& options = {},
                                   const RunOptions& run = {}) const;
  /// Reads only the columns that the model needs, each as the kind that it was in training.
  [[nodiscard]] Prediction predict_file(const std::filesystem::path& path, const PredictOptions& options = {},
                                        const RunOptions& run = {}) const;
};

}  // namespace indwell
