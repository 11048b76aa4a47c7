#pragma once

#include <memory>

#include "learn/network/cpu/watch.hpp"

namespace indwell::network::cpu {

/// Takes a job's steps, with the same bits on any number of threads.
///
/// A batch is cut into leaves, whose number depends only on the shapes, and their gradients are added as a
/// binary tree. Each member of the team adds up whole subtrees; the top of the tree is added block by block,
/// just before each block's update. A large network has one leaf, and the team shares each of its products
/// instead.
class Trainer {
 public:
  Trainer(const Job& job, const RunOptions& run);

  /// Trains for one epoch, then scores the validation rows.
  EpochSums run_epoch(int epoch, float rate);

  [[nodiscard]] Watch& watch() { return watch_; }
  [[nodiscard]] std::vector<float> parameters() const { return flatten(architecture_, parameters_); }
  [[nodiscard]] OptimizerState state() const;

 private:
  /// What one member works in.
  struct Desk {
    Pass pass;
    std::vector<Layers> spares;  ///< one for each level of a subtree
  };

  /// Sums that one member at a time adds to, kept off each other's cache lines.
  struct alignas(128) Tally {
    double sum = 0;
  };

  /// A rectangle of one layer's weights, or its biases: the unit of updating.
  struct Block {
    int layer;
    Grid Layer::* grid;
    int row, column, rows, columns;
    Tally squares = {};

    [[nodiscard]] Target in(Layers& layers) const { return (layers[layer].*grid).cells().at(row, column); }
  };

  /// Rows whose gradients are added as one tree.
  struct Tree {
    Selection rows;
    int leaves;

    [[nodiscard]] Selection leaf(int index) const;
  };

  void cut_into_blocks();
  [[nodiscard]] int leaves_for(int rows) const;
  [[nodiscard]] int most_threads(const RunOptions& run) const;
  Desk& desk(int member);

  void step(Selection batch, float rate);
  /// Leaves the rows' gradient as the sum of so many of `gradients_` as it returns.
  int differentiate(Selection rows);
  void add_subtree(const Tree& tree, int first, int leaves, Layers& sum, Desk& desk, int depth, Team& team);
  void add_leaf(const Tree& tree, int leaf, Layers& sum, Finish finish, Pass& pass, Team& team);
  void add_top(const Block& block, int parts);
  void update(Block& block, const StepFactors& factors, float rate);
  void refresh_mirror(const Block& block);
  double validate();

  const Job& job_;
  const Architecture& architecture_;
  const Course& course_;
  Model model_;
  double row_work_, update_work_;
  int chunk_, stretch_;  ///< the most rows in a pass, and in a tree
  TrainingClock clock_;
  Layers parameters_, first_moment_, second_moment_;
  std::vector<Grid> mirrors_;
  std::vector<Layers> gradients_;
  Layers carry_;  ///< the gradient so far, of a batch that takes several trees
  std::vector<Block> blocks_;
  std::vector<Tally> leaf_losses_;
  Team team_;
  std::vector<std::unique_ptr<Desk>> desks_;
  Watch watch_;
};

}  // namespace indwell::network::cpu
