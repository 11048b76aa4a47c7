#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/placement.hpp"
#include "indwell/error.hpp"
#include "io/table/columns.hpp"
#include "learn/features/matching.hpp"
#include "learn/model/model.hpp"

namespace indwell {
namespace model {
namespace {

/// Collects the answers for one block of inputs after another.
class Predictor {
 public:
  Predictor(const Model& model, std::size_t rows, bool probabilities, RunOptions run)
      : network_(std::get<Network>(model.estimator)), target_(target_of(model)), run_(std::move(run)) {
    if (probabilities && target_.task == Task::regress) {
      throw InputError(
          "this model predicts values, not classes, so it has no probabilities; ask for its predictions "
          "alone");
    }
    const bool one_label = target_.task == Task::classify;
    result.rows = static_cast<std::int64_t>(rows);
    result.cols = one_label ? 1 : network_.architecture.outputs();
    result.values.reserve(rows * static_cast<std::size_t>(result.cols));
    result.device = Device::cpu();
    if (probabilities)
      result.probabilities = Matrix(result.rows, one_label ? std::ssize(target_.labels) : result.cols);
  }

  void add(MatrixView inputs) {
    result.device = run_.device = prediction_device(network_, inputs, run_);
    const Matrix answers = predict(network_, inputs, run_);
    const Placed host(answers, Device::cpu(), run_.stream);
    const auto width = static_cast<std::size_t>(answers.cols());
    for (std::int64_t row = 0; row < answers.rows(); ++row, ++row_)
      add_row({host.view().data + row * answers.cols(), width});
  }

  Prediction result;

 private:
  static const Target& target_of(const Model& model) {
    if (!model.target) throw InputError("this model has no target to predict");
    return *model.target;
  }

  void add_row(std::span<const float> outputs) {
    if (!std::ranges::all_of(outputs, [](float output) { return std::isfinite(output); })) {
      throw InputError(fmt::format(
          "row {} gives no finite answer; check it for values far outside the training data", row_ + 1));
    }
    // A classifier's one output is the probability of the second label.
    const float pair[] = {target_.labels.size() == 1 ? 1 : 1 - outputs[0], outputs[0]};
    if (target_.task == Task::classify && outputs.size() == 1)
      outputs = std::span(pair).first(target_.labels.size());
    if (result.probabilities.size() > 0) std::ranges::copy(outputs, &result.probabilities(row_, 0));

    if (target_.task == Task::classify)
      return result.values.push_back(
          static_cast<double>(std::ranges::max_element(outputs) - outputs.begin()));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Scaling scaling = target_.scalings.empty() ? Scaling() : target_.scalings[i];
      result.values.push_back(target_.task == Task::regress ? scaling.center + scaling.scale * outputs[i]
                                                            : outputs[i] > 0.5F);
    }
  }

  const Network& network_;
  const Target& target_;
  RunOptions run_;
  std::int64_t row_ = 0;
};

}  // namespace

Prediction predict_rows(const Model& model, const features::Encoder& encoder, const features::Rows& rows,
                        bool probabilities, const RunOptions& run) {
  Predictor predictor(model, rows.size(), probabilities, run);
  const int widest =
      std::max(model.preparation.width(), std::get<Network>(model.estimator).architecture.outputs());
  const auto block_rows = static_cast<std::size_t>(std::clamp((1 << 21) / widest, 64, 1 << 17));
  rows.for_blocks(block_rows, [&](std::span<const std::size_t> block, std::size_t) {
    predictor.add(encoder.encode(block));
  });
  return std::move(predictor.result);
}

}  // namespace model

namespace {

Prediction predict_table(const Model& model, const Table& table, bool probabilities, const RunOptions& run) {
  const features::Encoder encoder(model.preparation, table, run);
  const features::Rows rows(table.rows());
  Prediction prediction = model::predict_rows(model, encoder, rows, probabilities, run);
  prediction.notes = encoder.unseen_notes(rows);
  return prediction;
}

}  // namespace

Prediction Model::predict(const Table& table, const PredictOptions& options, const RunOptions& run) const {
  model::check(*this);
  if (preparation.missing.empty()) return predict_table(*this, table, options.probabilities, run);
  Table blanked = table;
  for (Column& column : blanked.columns) io::blank_out(column, preparation.missing);
  return predict_table(*this, blanked, options.probabilities, run);
}

Prediction Model::predict(MatrixView numbers, const PredictOptions& options, const RunOptions& run) const {
  if (!preparation.is_identity()) return predict(Table::from_matrix(numbers, run.stream), options, run);
  model::check(*this);
  model::Predictor predictor(*this, static_cast<std::size_t>(numbers.rows), options.probabilities, run);
  predictor.add(numbers);
  return std::move(predictor.result);
}

Prediction Model::predict_file(const std::filesystem::path& path, const PredictOptions& options,
                               const RunOptions& run) const {
  model::check(*this);
  ReadOptions read = options.read;
  read.missing.insert(read.missing.end(), preparation.missing.begin(), preparation.missing.end());
  io::TableFile file(path, std::move(read), run, features::expect(preparation));
  features::plan_features(preparation, file);
  Prediction prediction = predict_table(*this, file.read(), options.probabilities, run);
  prediction.notes.insert(prediction.notes.begin(), file.notes().begin(), file.notes().end());
  return prediction;
}

}  // namespace indwell
