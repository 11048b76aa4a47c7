// One axis of one tile.
#pragma once

#include <algorithm>

#include "stencil/cpu/plan.hpp"

namespace indwell::stepping::cpu {

struct Span {
  Index first, end;

  [[nodiscard]] Index size() const { return end - first; }
  [[nodiscard]] bool empty() const { return end <= first; }
  [[nodiscard]] Span operator&(Span other) const {
    return {std::max(first, other.first), std::min(end, other.end)};
  }
};

/// A periodic axis that is not taken whole is unrolled: it has no faces, and its coordinates go on past the
/// grid's ends.
class Axis {
 public:
  Axis(const Plan& plan, int axis, Index tile)
      : extent_(plan.shape[axis]),
        front_(plan.front[axis]),
        owned_{tile * extent_ / plan.tiles[axis], (tile + 1) * extent_ / plan.tiles[axis]},
        boundary_(plan.boundaries[axis]),
        whole_(plan.whole(axis)),
        unrolled_(boundary_ == Boundary::periodic && !whole_) {}

  [[nodiscard]] Boundary boundary() const { return boundary_; }

  /// The tile's own cells, and those that reach them within so many steps.
  [[nodiscard]] Span span(int steps = 0) const {
    const Span wider = {owned_.first - steps, owned_.end + steps};
    return unrolled_ ? wider : wider & Span{0, extent_};
  }

  [[nodiscard]] Index fronts(int depth) const {
    return whole_ ? 1 : ceil_div(owned_.end + depth - span(depth).first, front_);
  }

  /// The cells that a front brings to a step of the pass. Each step lags the one before it by a cell.
  [[nodiscard]] Span front(Index index, int step, int depth) const {
    if (whole_) return owned_;
    const Index first = span(depth).first + index * front_ - step;
    return Span{first, first + front_} & span(depth - step);
  }

  [[nodiscard]] Index in_grid(Index at) const {
    return at >= 0 && at < extent_ ? at : (at % extent_ + extent_) % extent_;
  }
  [[nodiscard]] bool inside(Span cells) const { return cells.first >= 0 && cells.end <= extent_; }
  /// How many of `cells`, from the first on, follow each other in the grid.
  [[nodiscard]] Index unbroken(Span cells) const {
    return std::min(cells.size(), extent_ - in_grid(cells.first));
  }
  /// The same, but the grid's outer cells each stand alone.
  [[nodiscard]] Index alike(Span cells) const {
    const Index first = in_grid(cells.first);
    return first == 0 || first == extent_ - 1 ? 1 : std::min(cells.size(), extent_ - 1 - first);
  }

  [[nodiscard]] bool on_face(Index at) const { return !unrolled_ && (at == 0 || at == extent_ - 1); }
  [[nodiscard]] bool zeroes(Index at) const { return boundary_ == Boundary::zero && on_face(at); }
  [[nodiscard]] bool holds(Index at) const { return holds_its_cells(boundary_) && on_face(at); }

  /// The neighbour in a direction of -1 or 1.
  [[nodiscard]] Index beside(Index at, int direction) const {
    const Index next = at + direction;
    if (unrolled_ || (next >= 0 && next < extent_)) return next;
    return boundary_ == Boundary::periodic ? extent_ - 1 - at : at;
  }

 private:
  Index extent_, front_;
  Span owned_;
  Boundary boundary_;
  bool whole_, unrolled_;
};

}  // namespace indwell::stepping::cpu
