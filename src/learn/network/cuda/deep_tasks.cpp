#include "learn/network/cuda/deep_tasks.hpp"

#include <algorithm>
#include <array>

namespace indwell::network::resident {
namespace {

/// A whole product, as a task of any size, and how far its tiles' operands lie apart.
struct Product {
  Task whole;
  int a_per_row = 0, b_per_col = 0;
  bool gradients = false;  ///< of weights; the first row of tiles also sums those of the biases

  [[nodiscard]] Task tile(int row, int col, int height, int width) const {
    Task task = whole;
    task.a += row * a_per_row;
    task.b += col * b_per_col;
    task.result += row * whole.result_pitch + col;
    if (whole.slopes >= 0) task.slopes += row * whole.result_pitch + col;
    task.biases = gradients && row > 0 ? -1 : whole.biases + col;
    task.rows = std::min(whole.rows - row, height);
    task.cols = std::min(whole.cols - col, width);
    return task;
  }
};

/// Where one of `parts` of a depth starts, and how long it is, in whole steps.
std::pair<int, int> part_of(int depth, int part, int parts) {
  const auto start = [&](int index) { return depth / 8 * index / parts * 8; };
  return {start(part), start(part + 1) - start(part)};
}

/// Tall tiles first, if they are `wanted`, then square ones for the rest.
std::vector<Task> cut(std::span<const Product> products, bool wanted) {
  std::vector<Task> tasks;
  for (const bool tall : {true, false}) {
    for (const Product& product : products) {
      const Task& whole = product.whole;
      const int height = tall ? Task::tall : Task::side, width = product.gradients ? height : Task::side;
      const int tall_rows = wanted ? whole.rows / Task::tall * Task::tall : 0;
      const int tall_cols = product.gradients ? whole.cols / Task::tall * Task::tall : whole.cols;
      for (int row = 0; row < whole.rows; row += height) {
        for (int col = 0; col < whole.cols; col += width) {
          if (tall == (row < tall_rows && col < tall_cols))
            tasks.push_back(product.tile(row, col, height, width));
        }
      }
    }
  }
  return tasks;
}

/// Cycles on an H100. Tasks go round the warps, two of which share each of four schedulers; a warp alone
/// cannot keep its scheduler busy.
double phase_cycles(std::span<const Task> tasks) {
  constexpr std::size_t warps = OnChipPlan::workers / 32, schedulers = 4;
  std::array<double, warps> alone{};
  std::array<double, schedulers> together{};
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const int fragments = ceil_div(tasks[i].rows, Task::side) * ceil_div(tasks[i].cols, Task::side);
    const int steps = tasks[i].depth / 8;
    alone[i % warps] += 400 + 110 * fragments + (60 + 52 * fragments) * steps;
    together[i % schedulers] += 180 + 80 * fragments + (30 + 48 * fragments) * steps;
  }
  return 150 + std::max(std::ranges::max(alone), std::ranges::max(together));
}

}  // namespace

DeepTasks::DeepTasks(const Image& image, const OnChipPlan& plan) {
  const auto add_phase = [&](const std::vector<Product>& products) {
    const std::vector<Task> mixed = cut(products, true);
    const std::vector<Task> square = cut(products, false);
    const std::vector<Task>& best = phase_cycles(mixed) <= phase_cycles(square) ? mixed : square;
    tasks.insert(tasks.end(), best.begin(), best.end());
    phase_ends.push_back(static_cast<int>(tasks.size()));
    cycles += phase_cycles(best);
  };

  struct Buffers {
    int values, deltas, pitch, staged;
  };
  Buffers in{plan.features, 0, plan.feature_pitch, 1};
  int place = plan.deep.activations;
  std::vector<Product> backward;
  std::vector<Product> gradients;
  for (const LayerImage& layer : image.layers) {
    const bool last = &layer == &image.layers.back();
    const int pitch = OnChipPlan::row_pitch(layer.outputs);
    const Buffers out{place, last ? place : place + plan.rows * pitch, pitch, 0};
    place = out.deltas + plan.rows * pitch;

    const int parts = last ? plan.deep.output_parts : 1;
    std::vector<Product> forward;
    for (int part = 0; part < parts; ++part) {
      const auto [first, depth] = part_of(layer.inputs, part, parts);
      forward.push_back({.whole = {.a = in.values + first,
                                   .a_pitch = in.pitch,
                                   .b = layer.weights + first * layer.pitch,
                                   .b_pitch = layer.pitch,
                                   .result = out.values + part * plan.rows * pitch,
                                   .result_pitch = out.pitch,
                                   .depth = depth,
                                   .staged = in.staged,
                                   .biases = part == 0 ? layer.biases : plan.deep.zeros,
                                   .slopes = last ? -1 : out.deltas,
                                   .rows = plan.rows,
                                   .cols = layer.outputs},
                         .a_per_row = in.pitch,
                         .b_per_col = 1});
    }
    add_phase(forward);
    backward.push_back({.whole = {.a = out.deltas,
                                  .a_pitch = out.pitch,
                                  .b = layer.weights,
                                  .b_pitch = layer.pitch,
                                  .result = in.deltas,
                                  .result_pitch = in.pitch,
                                  .depth = layer.outputs,
                                  .rows = plan.rows,
                                  .cols = layer.inputs},
                        .a_per_row = out.pitch,
                        .b_per_col = layer.pitch});
    const int planes = std::max(plan.planes, 1);
    for (int plane = 0; plane < planes; ++plane) {
      const auto [first, depth] = part_of(plan.rows, plane, planes);
      const int base = plan.planes > 0 ? plan.gradients + plane * image.size : 0;
      gradients.push_back({.whole = {.a = in.values + first * in.pitch,
                                     .a_pitch = in.pitch,
                                     .b = out.deltas + first * out.pitch,
                                     .b_pitch = out.pitch,
                                     .result = base + layer.weights,
                                     .result_pitch = layer.pitch,
                                     .depth = depth,
                                     .staged = in.staged,
                                     .biases = base + layer.biases,
                                     .rows = layer.inputs,
                                     .cols = layer.outputs},
                           .a_per_row = 1,
                           .b_per_col = 1,
                           .gradients = true});
    }
    in = out;
  }
  for (std::size_t layer = backward.size() - 1; layer > 0; --layer) add_phase({backward[layer]});
  add_phase(gradients);
}

}  // namespace indwell::network::resident
