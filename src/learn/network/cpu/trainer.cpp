#include "learn/network/cpu/trainer.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

namespace indwell::network::cpu {
namespace {

constexpr int most_leaves = 64;
/// From this batch size on, transposing the weights after each step costs less than dot products do.
constexpr int mirrored_batch = 8;
/// In multiply-adds a step: the least that is likely to repay one more thread.
constexpr double work_per_thread = 400e3;

double parameter_count(const Architecture& architecture) {
  return static_cast<double>(architecture.offset(architecture.layers()));
}

Team& starting_with(Team& team, double members) {
  team.set_active(static_cast<int>(std::min<double>(members, team.size())));
  return team;
}

}  // namespace

Trainer::Trainer(const Job& job, const RunOptions& run)
    : job_(job),
      architecture_(job.network.architecture),
      course_(job.course),
      model_{architecture_},
      row_work_(3 * forward_work(architecture_)),
      update_work_(5000 + (course_.stepper.rule() < Rule::rmsprop ? 6 : 18) * parameter_count(architecture_)),
      chunk_(std::min(chunk_rows(architecture_), std::max(course_.batch, course_.validation_rows))),
      stretch_(std::max(1, static_cast<int>(longest_stretch / row_work_) / chunk_) * chunk_),
      clock_(course_.start),
      parameters_(make_layers(architecture_, model_.kernels.lanes, job.network.parameters)),
      mirrors_(parameters_.size()),
      leaf_losses_(most_leaves),
      team_(most_threads(run)),
      desks_(team_.size()),
      watch_(run, starting_with(team_, (course_.batch * row_work_ + update_work_) / work_per_thread)) {
  const int lanes = model_.kernels.lanes;
  const int moments = moment_count(course_.stepper.rule());
  if (moments > 0) first_moment_ = make_layers(architecture_, lanes, job.state.first_moment);
  if (moments > 1) second_moment_ = make_layers(architecture_, lanes, job.state.second_moment);
  if (course_.batch > stretch_) carry_ = make_layers(architecture_, lanes);
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    const Layer& layer = parameters_[index];
    if (index > 0 && !layer.last && course_.batch >= mirrored_batch) {
      mirrors_[index] = Grid(round_up(layer.columns, lanes), layer.rows, lanes);
    }
    model_.layers.push_back(LayerView::of(layer));
    model_.layers.back().mirror = mirrors_[index].cells();
  }
  cut_into_blocks();
  for (const Block& block : blocks_) refresh_mirror(block);
}

void Trainer::cut_into_blocks() {
  constexpr int block_size = 1024;
  for (int index = 0; index < architecture_.layers(); ++index) {
    const Layer& layer = parameters_[index];
    // A block's mirror image must be whole cache lines.
    const bool mirrored = model_.layers[index].mirror.data != nullptr;
    const int width = std::min(layer.columns, mirrored ? 256 : 4 * block_size);
    const int height = round_up(ceil_div(block_size, width), mirrored ? 16 : 1);
    for (int row = 0; row < layer.rows; row += height) {
      for (int column = 0; column < layer.columns; column += width) {
        blocks_.push_back({index, &Layer::weights, row, column, std::min(height, layer.rows - row),
                           std::min(width, layer.columns - column)});
      }
    }
    if (architecture_.bias) blocks_.push_back({index, &Layer::biases, 0, 0, 1, layer.units});
  }
}

int Trainer::leaves_for(int rows) const {
  // Each leaf costs a sweep over a gradient, so leaves grow with the network, and with their own number.
  const double parameters = parameter_count(architecture_);
  if (parameters > 1 << 17) return 1;
  const double least_rows = std::max(24.0, parameters / 512);
  int leaves = 1;
  while (leaves < most_leaves && rows >= 2 * leaves * std::max(least_rows, 8.0 * leaves)) leaves *= 2;
  return leaves;
}

int Trainer::most_threads(const RunOptions& run) const {
  const double steps = static_cast<double>(course_.training_rows) / course_.batch;
  const double step_work = course_.batch * row_work_ + update_work_;
  const int leaves = leaves_for(std::min(course_.batch, stretch_));
  const double product_work =
      std::min(course_.batch / leaves, chunk_) * row_work_ / 3 / architecture_.layers();
  const double useful = std::max({1.0, std::min<double>(leaves, 2 * step_work / work_per_thread),
                                  (product_work + update_work_) / work_per_thread});
  return static_cast<int>(std::min<double>(useful, threads_for(course_.epochs * steps * step_work, run)));
}

Trainer::Desk& Trainer::desk(int member) {
  if (!desks_[member]) {
    desks_[member] = std::make_unique<Desk>(Desk{Pass(model_, chunk_, Pass::Purpose::training),
                                                 std::vector<Layers>(std::bit_width(unsigned{most_leaves}))});
  }
  return *desks_[member];
}

Selection Trainer::Tree::leaf(int index) const {
  const int units = ceil_div(rows.count, 8);
  const auto start = [&](int leaf) { return std::min(leaf * units / leaves * 8, rows.count); };
  return rows.part(start(index), start(index + 1) - start(index));
}

EpochSums Trainer::run_epoch(int epoch, float rate) {
  const Selection all{0, course_.training_rows, course_.order(epoch),
                      job_.rows.empty() ? nullptr : job_.rows.data()};
  for (int first = 0; first < all.count;) {
    const int rows = std::min(course_.batch, all.count - first);
    step(all.part(first, rows), rate);
    first += rows;
  }
  clock_.epochs += 1;

  EpochSums sums;
  for (Block& block : blocks_) sums.loss += std::exchange(block.squares.sum, 0);
  sums.loss = course_.options.l2 > 0 ? sums.loss * course_.options.l2 / 2 : 0;
  for (Tally& losses : leaf_losses_) sums.loss += std::exchange(losses.sum, 0);
  if (course_.validation_rows > 0) sums.error = validate();
  return sums;
}

void Trainer::step(Selection batch, float rate) {
  const StepFactors factors = course_.stepper.next(clock_, batch.count, course_.mean_weight);
  for (int first = 0; first < batch.count; first += stretch_) {
    const int rows = std::min(stretch_, batch.count - first);
    const bool last = first + rows == batch.count;
    const int parts = differentiate(batch.part(first, rows));
    team_.for_each(static_cast<int>(blocks_.size()), [&](int index, int) {
      Block& block = blocks_[index];
      add_top(block, parts);
      if (first > 0) model_.kernels.add(block.in(carry_), block.in(gradients_[0]), block.rows, block.columns);
      if (last) update(block, factors, rate);
    });
    if (!last) std::swap(carry_, gradients_[0]);
    watch_.worked(rows * row_work_ + (last ? update_work_ : 0));
  }
}

int Trainer::differentiate(Selection rows) {
  const Tree tree{rows, leaves_for(rows.count)};
  const auto members = static_cast<unsigned>(team_.active());
  // Smaller subtrees even out the shares of a team that is no power of two.
  const int wanted = static_cast<int>(std::has_single_bit(members) ? members : 4 * std::bit_floor(members));
  const int parts = team_.active() > tree.leaves ? 1 : std::min(wanted, tree.leaves);
  while (std::ssize(gradients_) < parts)
    gradients_.push_back(make_layers(architecture_, model_.kernels.lanes));
  const int leaves = tree.leaves / parts;
  team_.for_each(parts, [&](int part, int member) {
    Team alone;
    add_subtree(tree, part * leaves, leaves, gradients_[part], desk(member), 0, parts == 1 ? team_ : alone);
  });
  return parts;
}

void Trainer::add_subtree(const Tree& tree, int first, int leaves, Layers& sum, Desk& desk, int depth,
                          Team& team) {
  if (leaves == 1) return add_leaf(tree, first, sum, Finish::store, desk.pass, team);
  const int half = leaves / 2;
  add_subtree(tree, first, half, sum, desk, depth, team);
  // One chunk's gradient is whole before it leaves the registers, so it needs no spare.
  if (half == 1 && tree.leaf(first + 1).count <= chunk_) {
    return add_leaf(tree, first + 1, sum, Finish::add, desk.pass, team);
  }
  Layers& spare = desk.spares[depth];
  if (spare.empty()) spare = make_layers(architecture_, model_.kernels.lanes);
  add_subtree(tree, first + half, half, spare, desk, depth + 1, team);
  team.for_each(static_cast<int>(blocks_.size()), [&](int index, int) {
    const Block& block = blocks_[index];
    model_.kernels.add(block.in(spare), block.in(sum), block.rows, block.columns);
  });
}

void Trainer::add_leaf(const Tree& tree, int leaf, Layers& sum, Finish finish, Pass& pass, Team& team) {
  const Selection rows = tree.leaf(leaf);
  const int size = std::min(chunk_, round_up(ceil_div(rows.count, ceil_div(rows.count, chunk_)), 8));
  for (int first = 0; first < rows.count; first += size) {
    const Selection chunk = rows.part(first, std::min(size, rows.count - first));
    leaf_losses_[leaf].sum +=
        pass.differentiate(job_.data, chunk, sum, first == 0 ? finish : Finish::add, team);
  }
}

void Trainer::add_top(const Block& block, int parts) {
  for (int span = 1; span < parts; span *= 2) {
    for (int part = 0; part < parts; part += 2 * span) {
      model_.kernels.add(block.in(gradients_[part + span]), block.in(gradients_[part]), block.rows,
                         block.columns);
    }
  }
}

void Trainer::update(Block& block, const StepFactors& factors, float rate) {
  const bool weights = block.grid == &Layer::weights;
  const auto cells = [&](Layers& layers) { return layers.empty() ? nullptr : block.in(layers).data; };
  const Update update{block.in(parameters_),
                      cells(first_moment_),
                      cells(second_moment_),
                      cells(gradients_[0]),
                      block.rows,
                      block.columns,
                      weights ? course_.stepper.penalty() : Penalty{}};
  const float squares = model_.kernels.update(course_.stepper.rule(), update, factors, rate);
  if (weights) block.squares.sum += squares;
  refresh_mirror(block);
}

void Trainer::refresh_mirror(const Block& block) {
  const Target mirror = mirrors_[block.layer].cells();
  if (block.grid != &Layer::weights || mirror.data == nullptr) return;
  model_.kernels.transpose(block.in(parameters_), mirror.at(block.column, block.row), block.rows,
                           block.columns);
}

double Trainer::validate() {
  const Selection all{0, course_.validation_rows, Permutation(), &job_.rows[course_.training_rows]};
  std::vector<double> errors(ceil_div(all.count, chunk_));
  for_each_chunk(all, chunk_, row_work_ / 3, team_, watch_, [&](Selection rows, int member) {
    errors[rows.first / chunk_] = desk(member).pass.score(job_.data, rows, job_.error_scales);
  });
  return std::accumulate(errors.begin(), errors.end(), 0.0);
}

OptimizerState Trainer::state() const {
  if (first_moment_.empty()) return {clock_, {}, {}};
  return {clock_, flatten(architecture_, first_moment_), flatten(architecture_, second_moment_)};
}

Outcome train(const Job& job, const RunOptions& run) {
  Trainer trainer(job, run);
  Outcome outcome;
  Standing standing = job.course.begin();
  while (standing.status == Status::running) {
    job.course.end_epoch(standing, trainer.run_epoch(standing.epochs_done, standing.rate));
    outcome.epochs.push_back(standing.last);
    if (standing.new_best) outcome.parameters = trainer.parameters();
    trainer.watch().end_epoch(standing.epochs_done, job.course.epochs, standing.last.loss,
                              standing.status != Status::running);
  }
  outcome.status = standing.status;
  if (outcome.parameters.empty()) outcome.parameters = trainer.parameters();
  outcome.state = trainer.state();
  return outcome;
}

}  // namespace indwell::network::cpu
