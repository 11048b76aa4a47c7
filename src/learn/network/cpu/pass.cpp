#include "learn/network/cpu/pass.hpp"

#include <algorithm>
#include <numeric>

namespace indwell::network::cpu {
namespace {

/// In multiply-adds: about 2 microseconds, below which handing work to a helper does not pay.
constexpr std::int64_t least_task = 100'000;
/// What a call of `exp` or its like costs a lane, in multiply-adds.
constexpr int formula_work = 40;

int task_count(std::int64_t work, const Team& team) {
  return team.active() == 1 ? 1
                            : static_cast<int>(std::clamp<std::int64_t>(work / least_task, 1, team.active()));
}

enum class Method : std::uint8_t { multiply, dot };

/// Runs a product in blocks, each short enough that its left operand stays in cache.
void run(const Kernels& kernels, Method method, const Product& product, Team& team) {
  constexpr int tallest_block = 120;
  const auto kernel = method == Method::dot ? kernels.dot : kernels.multiply;
  const int tasks = task_count(std::int64_t{product.rows} * product.columns * product.depth, team);
  if (tasks == 1 && product.rows <= tallest_block) return kernel(product);

  // Members share the columns if they can, so that each reads only its part of the right operand.
  const int panel = kernels.lanes * (kernels.lanes == 16 ? 4 : 2);
  const int width = round_up(ceil_div(product.columns, tasks), panel);
  const int across = ceil_div(product.columns, width);
  const int height = ceil_div(product.rows, round_up(ceil_div(product.rows, tallest_block), tasks / across));
  const int down = ceil_div(product.rows, height);
  const auto block = [&](int index, int) {
    const int row = index % down * height, column = index / down * width;
    Product part = product;
    part.left.data += row * product.left.row_step;
    part.right = method == Method::dot ? product.right.at(column) : product.right.at(0, column);
    part.out = product.out.at(row, column);
    part.rows = std::min(height, product.rows - row);
    part.columns = std::min(width, product.columns - column);
    if (part.bias != nullptr) part.bias += product.finish == Finish::row_bias ? row : column;
    kernel(part);
  };
  if (tasks == 1) return Team().for_each(down, block);
  team.for_each(down * across, block);
}

}  // namespace

int chunk_rows(const Architecture& architecture) {
  constexpr std::size_t cached_parameters = 1 << 16;
  constexpr std::int64_t most_activations = 1 << 21, most_work = 1 << 29;
  const std::size_t parameters = architecture.offset(architecture.layers());
  const auto units = std::accumulate(architecture.widths.begin(), architecture.widths.end(), std::int64_t{0});
  const std::int64_t limit =
      std::min(most_activations / units, most_work / static_cast<std::int64_t>(parameters));
  return static_cast<int>(
      std::clamp<std::int64_t>(limit / 16 * 16, 16, parameters > cached_parameters ? 256 : 96));
}

Pass::Pass(const Model& model, int capacity, Purpose purpose)
    : model_(model), kernels_(model.kernels), architecture_(model.architecture), row_numbers_(capacity) {
  const int lanes = kernels_.lanes;
  const int rows = round_up(capacity, lanes);
  const bool training = purpose == Purpose::training;
  const bool keep_slopes = training && architecture_.activation != Activation::relu;
  values_.reserve(architecture_.layers());
  for (int level = 0; level < architecture_.layers(); ++level) {
    const bool last = level == architecture_.layers() - 1;
    values_.emplace_back(last ? rows : capacity, architecture_.widths[level], lanes);
    if (keep_slopes) slopes_.emplace_back(level == 0 ? 0 : capacity, architecture_.widths[level], lanes);
  }
  if (!takes_dot_products(architecture_)) {
    last_inputs_ = Grid(round_up(architecture_.widths[values_.size() - 1], lanes), rows, lanes);
  }
  outputs_ = Grid(round_up(architecture_.outputs(), lanes), rows, lanes);
  if (!training) return;
  targets_ =
      Grid(architecture_.loss == Loss::softmax_cross_entropy ? 1 : architecture_.outputs(), rows, lanes);
  for (Grid* grid : {&weights_, &ones_, &results_}) *grid = Grid(1, rows, lanes);
  std::fill_n(ones_.cells().data, rows, 1.0F);
}

template <class Body>
void Pass::for_each_run(int work_per_row, Team& team, Body body) const {
  const int tasks = task_count(std::int64_t{rows_} * work_per_row, team);
  if (tasks == 1) return body(0, rows_);
  const int size = round_up(ceil_div(rows_, tasks), 16);
  team.for_each(ceil_div(rows_, size),
                [&](int run, int) { body(run * size, std::min(size, rows_ - run * size)); });
}

double Pass::differentiate(const Dataset& data, Selection rows, Layers& gradient, Finish finish, Team& team) {
  gather(data, rows, team);
  forward(values_[0].cells(), team);
  for_each_run(2 * formula_work * architecture_.outputs(), team, [&](int first, int count) {
    kernels_.differentiate(outputs(first, count), results_.cells().data + first);
  });
  backward(gradient, finish, team);
  return sum_of_results();
}

double Pass::score(const Dataset& data, Selection rows, std::span<const float> scales) {
  Team alone;
  gather(data, rows, alone);
  forward(values_[0].cells(), alone);
  kernels_.score(outputs(0, rows_), scales.data(), results_.cells().data);
  return sum_of_results();
}

void Pass::answer(MatrixView features, Selection rows, Answer kind, Matrix& answers) {
  Team alone;
  if (architecture_.layers() > 1) {
    // A hidden layer reads its inputs one at a time, so they need no padding, and no copy.
    rows_ = rows.count;
    forward(Source{features.data, features.cols}.at(rows.first), alone);
  } else {
    gather({features, {}}, rows, alone);
    forward(values_[0].cells(), alone);
  }
  const Target values = outputs_.cells();
  kernels_.answer({architecture_.loss, values, {}, nullptr, architecture_.outputs(), rows_}, kind);
  copy(Scalars::transposed(values), {&answers(rows.first, 0), answers.cols()}, rows_,
       static_cast<int>(answers.cols()));
}

void Pass::gather(const Dataset& data, Selection rows, Team& team) {
  constexpr int line = 16, prefetched = 8 * line;  // The hardware fetches the rest of a long row.
  rows_ = rows.count;
  const int inputs = architecture_.inputs();
  const Source features{data.features.data, inputs}, targets{data.targets.data, data.targets.cols};
  const float* weights = data.weights.size() > 0 ? data.weights.data : nullptr;
  for_each_run(16 * inputs, team, [&](int first, int count) {
    // Shuffled rows miss the cache, so all are asked for before any is read.
    for (int i = first; i < first + count; ++i) {
      const std::int64_t row = row_numbers_[i] = rows.row(i);
      for (int j = 0; j < std::min(inputs, prefetched); j += line) __builtin_prefetch(features[row] + j);
      __builtin_prefetch(features[row] + inputs - 1);
      __builtin_prefetch(targets[row]);
    }
    for (int i = first; i < first + count; ++i) {
      const std::int64_t row = row_numbers_[i];
      std::copy_n(features[row], inputs, values_[0].cells()[i]);
      if (targets.data == nullptr) continue;
      for (int j = 0; j < targets.stride; ++j) targets_.cells()[j][i] = targets[row][j];
      weights_.cells().data[i] = weights == nullptr ? 1 : weights[row];
    }
  });
  if (targets.data != nullptr) {
    std::fill(weights_.cells().data + rows_, weights_.cells().data + round_up(rows_, kernels_.lanes), 0.0F);
  }
}

void Pass::forward(Source inputs, Team& team) {
  const Activation activation = architecture_.activation;
  const bool relu = activation == Activation::relu;
  for (int level = 1; level < architecture_.layers(); ++level) {
    const LayerView& layer = model_.layers[level - 1];
    const int width = architecture_.widths[level];
    const Target values = values_[level].cells();
    run(kernels_, Method::multiply,
        {Scalars::of(inputs), layer.weight_rows(), values, rows_, width, architecture_.widths[level - 1],
         relu ? Finish::column_bias_relu : Finish::column_bias, layer.biases},
        team);
    if (!relu) {
      for_each_run(formula_work * width, team, [&](int first, int count) {
        const Target slopes = slopes_.empty() ? Target{} : deltas(level).at(first);
        kernels_.activate(activation, values.at(first), slopes, count, width);
      });
    }
    // The last layer reads its inputs' padding, where sigmoid leaves halves, and unpadded weights anything.
    const int padded = round_up(width, kernels_.lanes);
    if (padded > width && (activation == Activation::sigmoid || layer.weights.row_step < padded)) {
      for (int i = 0; i < rows_; ++i) std::fill(values[i] + width, values[i] + padded, 0.0F);
    }
    inputs = values;
  }
  forward_last(team);
}

void Pass::forward_last(Team& team) {
  const LayerView& layer = model_.layers.back();
  const int inputs = architecture_.widths[values_.size() - 1];
  Product product{layer.weights, values_.back().cells(), outputs_.cells(), architecture_.outputs(), rows_,
                  inputs,        Finish::row_bias,       layer.biases};
  if (takes_dot_products(architecture_)) return run(kernels_, Method::dot, product, team);
  for_each_run(8 * inputs, team, [&](int first, int count) {
    kernels_.transpose(product.right.at(first), last_inputs_.cells().at(0, first), count, inputs);
  });
  product.right = last_inputs_.cells();
  run(kernels_, Method::multiply, product, team);
}

void Pass::backward(Layers& gradient, Finish finish, Team& team) {
  const Finish through_slope = slopes_.empty() ? Finish::times_relu_slope : Finish::times_slope;
  const Scalars ones = Scalars::of(ones_.cells());
  const auto multiply = [&](const Product& product) { run(kernels_, Method::multiply, product, team); };
  const auto dot = [&](const Product& product) { run(kernels_, Method::dot, product, team); };

  // A layer's gradient comes first, as the deltas of its inputs then overwrite their values.
  for (int level = architecture_.layers() - 1; level >= 0; --level) {
    const LayerView& layer = model_.layers[level];
    const int inputs = architecture_.widths[level], units = architecture_.widths[level + 1];
    const Source values = values_[level].cells();
    const Target weight_sums = gradient[level].weights.cells(), bias_sums = gradient[level].biases.cells();
    if (gradient[level].last) {
      const Source delta = outputs_.cells();
      multiply({Scalars::of(delta), values, weight_sums, units, inputs, rows_, finish});
      if (architecture_.bias) dot({ones, delta, bias_sums, 1, units, rows_, finish});
      if (level == 0) return;
      multiply({Scalars::transposed(delta), layer.weight_rows(), deltas(level), rows_, inputs, units,
                through_slope});
    } else {
      const Source delta = deltas(level + 1);
      multiply({Scalars::transposed(values), delta, weight_sums, inputs, units, rows_, finish});
      if (architecture_.bias) multiply({ones, delta, bias_sums, 1, units, rows_, finish});
      if (level == 0) return;
      if (layer.mirror.data != nullptr) {
        multiply({Scalars::of(delta), layer.mirror, deltas(level), rows_, inputs, units, through_slope});
      } else {
        dot({Scalars::of(delta), layer.weight_rows(), deltas(level), rows_, inputs, units, through_slope});
      }
    }
  }
}

Outputs Pass::outputs(int first, int count) {
  return {architecture_.loss,
          outputs_.cells().at(0, first),
          targets_.cells().at(0, first),
          weights_.cells().data + first,
          architecture_.outputs(),
          count};
}

double Pass::sum_of_results() const {
  return std::accumulate(results_.cells().data, results_.cells().data + rows_, 0.0);
}

}  // namespace indwell::network::cpu
