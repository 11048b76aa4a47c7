#pragma once

#include "core/threads.hpp"
#include "learn/network/cpu/layers.hpp"

namespace indwell::network::cpu {

/// A run of positions, and how they map to the data's rows.
struct Selection {
  int first = 0, count = 0;
  Permutation order = Permutation();
  const std::int32_t* table = nullptr;  ///< applied after `order`, if not null

  [[nodiscard]] Selection part(int offset, int size) const { return {first + offset, size, order, table}; }

  [[nodiscard]] std::int64_t row(int index) const {
    const std::uint32_t position = order(static_cast<std::uint32_t>(first + index));
    return table == nullptr ? std::int64_t{position} : table[position];
  }
};

/// What all passes of one call share.
struct Model {
  const Architecture& architecture;
  Kernels kernels = Kernels::for_this_cpu();
  std::vector<LayerView> layers = {};
};

/// The most rows to take through a network at once: few enough that they stay in cache with the weights, or,
/// if those do not fit, enough to repay fetching them.
int chunk_rows(const Architecture& architecture);

/// Takes a chunk of rows through the network, and owns their activations.
class Pass {
 public:
  enum class Purpose : std::uint8_t { prediction, training };

  Pass(const Model& model, int capacity, Purpose purpose);

  /// Adds the rows' gradient to `gradient`, or stores it there, and returns their summed, weighted loss.
  /// Spreads each stage over `team`, whose size changes no bit.
  double differentiate(const Dataset& data, Selection rows, Layers& gradient, Finish finish, Team& team);
  /// Returns the rows' summed, weighted validation error.
  double score(const Dataset& data, Selection rows, std::span<const float> scales);
  /// Writes the rows' answers to the same rows of `answers`.
  void answer(MatrixView features, Selection rows, Answer kind, Matrix& answers);

 private:
  void gather(const Dataset& data, Selection rows, Team& team);
  void forward(Source inputs, Team& team);
  void forward_last(Team& team);
  void backward(Layers& gradient, Finish finish, Team& team);
  /// Calls `body(first, count)` on runs of the rows, each of which starts at a whole vector.
  template <class Body>
  void for_each_run(int work_per_row, Team& team, Body body) const;
  [[nodiscard]] Outputs outputs(int first, int count);
  [[nodiscard]] double sum_of_results() const;
  /// Where a layer's slopes are, and then the loss's derivatives by its sums. A ReLU's value tells its slope.
  Target deltas(int level) { return (slopes_.empty() ? values_[level] : slopes_[level]).cells(); }

  const Model& model_;
  const Kernels& kernels_;
  const Architecture& architecture_;
  int rows_ = 0;
  std::vector<std::int64_t> row_numbers_;
  /// The inputs, then each hidden layer: rows x width. `slopes_` is empty for ReLU and for prediction.
  std::vector<Grid> values_, slopes_;
  /// These have a column for each row of data.
  Grid last_inputs_, outputs_, targets_, weights_, ones_, results_;
};

}  // namespace indwell::network::cpu
