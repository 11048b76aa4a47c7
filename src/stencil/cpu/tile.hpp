// Takes one tile through all the steps of a pass.
//
// A tile also steps a margin that shrinks by a cell a step, so it needs nothing from the others. A front of a
// few rows of a few planes moves through it, and takes every step before it moves on. The steps in between
// alternate between two rings of planes, which stay in the outer caches, while the front stays in the core's.
#pragma once

#include <atomic>

#include "stencil/cpu/axis.hpp"
#include "stencil/cpu/copy.hpp"

namespace indwell::stepping::cpu {

template <class Value>
struct Pass {
  const Value *from, *source;
  Value* to;
  Weights<Value> weights;
  /// Once a step's change is above this it is measured no further, unless it ends the last pass.
  std::optional<Value> tolerance;
  int depth = 1;
  bool is_last = false, checks_finite = false;
};

/// What the tiles of a pass find between them.
template <class Value>
struct Findings {
  std::atomic<Value> changes[deepest] = {};
  std::atomic<bool> finite = true;

  [[nodiscard]] std::optional<int> steps_to_settle(const Pass<Value>& pass) const {
    for (int step = 0; pass.tolerance && step < pass.depth; ++step) {
      if (changes[step] <= *pass.tolerance) return step + 1;
    }
    return {};
  }
};

/// Where the rings lie in a thread's workspace, in values.
template <class Value>
struct Rings {
  static constexpr Index line = 64 / sizeof(Value);
  Index planes, pitch, plane_size;

  /// An odd number of lines in a plane spreads a stack's rows over the cache's sets.
  explicit Rings(const Plan& plan)
      : planes(plan.ring_planes()),
        pitch(round_up(plan.reach(2), line)),
        plane_size((plan.reach(1) * pitch / line | 1) * line) {}

  [[nodiscard]] Index size() const { return planes * plane_size; }
};

template <class Value>
class Tile {
 public:
  Tile(const Plan& plan, const Kernels<Value>& kernels, const Pass<Value>& pass, Findings<Value>& findings,
       Index index)
      : plan_(plan),
        kernels_(kernels),
        pass_(pass),
        findings_(findings),
        rings_(plan),
        planes_(plan, 0, index / plan.tiles[2] / plan.tiles[1]),
        rows_(plan, 1, index / plan.tiles[2] % plan.tiles[1]),
        columns_(plan, 2, index % plan.tiles[2]),
        origin_{planes_.span(pass.depth).first, rows_.span(pass.depth).first,
                columns_.span(pass.depth).first},
        turned_(plan.axes != Axes::zyx),
        reads_grid_(!turned_ && columns_.inside(columns_.span(pass.depth))) {}

  /// Two rings, and a third if there is a source.
  [[nodiscard]] Index workspace_size() const {
    return reads_grid_ && pass_.depth == 1 ? 0 : (pass_.source != nullptr ? 3 : 2) * rings_.size();
  }

  void run(Value* workspace) {
    workspace_ = workspace;
    const int depth = pass_.depth;
    for (Index slab = 0; slab < planes_.fronts(depth); ++slab) {
      for (Index band = 0; band < rows_.fronts(depth); ++band) {
        for (int step = 0; step <= depth; ++step) {
          const Box box = {planes_.front(slab, step, depth), rows_.front(band, step, depth),
                           columns_.span(depth - step)};
          if (box.planes.empty() || box.rows.empty()) continue;
          if (step == 0) {
            fetch(box);
            continue;
          }
          advance(box, after(step - 1), after(step));
          if (pass_.tolerance) measure(box, step, *pass_.tolerance);
          if (step == depth) deliver(box);
        }
      }
    }
  }

 private:
  struct Box {
    Span planes, rows, columns;
  };

  /// A grid or a ring. Only the pass's output and the rings are written.
  struct Store {
    const Value* data;
    bool is_ring;
  };

  [[nodiscard]] Store ring(int index) const { return {workspace_ + index * rings_.size(), true}; }

  /// What holds the cells after a step.
  [[nodiscard]] Store after(int step) const {
    if (step == 0 && reads_grid_) return {pass_.from, false};
    if (step == pass_.depth && !turned_) return {pass_.to, false};
    return ring(step % 2);
  }

  [[nodiscard]] Store source() const {
    return reads_grid_ && pass_.depth == 1 ? Store{pass_.source, false} : ring(2);
  }

  [[nodiscard]] Index pitch(Store store) const { return store.is_ring ? rings_.pitch : plan_.strides[1]; }

  [[nodiscard]] Index row_offset(Store store, Index row) const {
    return (store.is_ring ? row - origin_[1] : rows_.in_grid(row)) * pitch(store);
  }

  [[nodiscard]] Value* at(Store store, Index plane, Index row, Index column) const {
    Index offset = row_offset(store, row);
    if (store.is_ring) {
      const Index slot = plane - origin_[0];
      offset +=
          (slot < rings_.planes ? slot : slot % rings_.planes) * rings_.plane_size + column - origin_[2];
    } else {
      offset += planes_.in_grid(plane) * plan_.strides[0] + columns_.in_grid(column) * plan_.strides[2];
    }
    return const_cast<Value*>(store.data) + offset;
  }

  void copy(const Box& box, Store from, Store to) const {
    const auto column_stride = [&](Store store) { return store.is_ring ? 1 : plan_.strides[2]; };
    for (Index plane = box.planes.first; plane < box.planes.end; ++plane) {
      for (Span rows = box.rows; !rows.empty(); rows.first += rows_.unbroken(rows)) {
        for (Span columns = box.columns; !columns.empty(); columns.first += columns_.unbroken(columns)) {
          copy_sheet<Value>({at(from, plane, rows.first, columns.first), pitch(from), column_stride(from)},
                            {at(to, plane, rows.first, columns.first), pitch(to), column_stride(to)},
                            rows_.unbroken(rows), columns_.unbroken(columns));
        }
      }
    }
  }

  void fetch(const Box& box) const {
    if (!reads_grid_) copy(box, {pass_.from, false}, after(0));
    if (pass_.source != nullptr && source().is_ring) copy(box, {pass_.source, false}, source());
  }

  void advance(const Box& box, Store from, Store to) const {
    // Between two grids, whose strides may be powers of two, a stack's rows would evict each other.
    const bool may_stack = !turned_ && (from.is_ring || to.is_ring);
    for (Span planes = box.planes; !planes.empty();) {
      const bool stacks = may_stack && planes.size() >= stacked_planes && !planes_.holds(planes.first) &&
                          !planes_.holds(planes.first + stacked_planes - 1);
      const Span stack = {planes.first, planes.first + (stacks ? stacked_planes : 1)};
      for (Span rows = box.rows; !rows.empty(); rows.first += rows_.alike(rows)) {
        const Box part = {stack, {rows.first, rows.first + rows_.alike(rows)}, box.columns};
        if (planes_.holds(stack.first) || rows_.holds(rows.first)) {
          hold(part, from, to);
        } else {
          kernels_.step(patch(part, from, to), pass_.weights, plan_.axes);
        }
      }
      planes.first = stack.end;
    }
  }

  [[nodiscard]] Patch<Value> patch(const Box& box, Store from, Store to) const {
    const Index row = box.rows.first, column = box.columns.first;
    Patch<Value> patch;
    patch.planes = static_cast<int>(box.planes.size());
    patch.rows = box.rows.size();
    patch.width = box.columns.size();
    patch.in[0] = at(from, planes_.beside(box.planes.first, -1), row, column);
    patch.in[patch.planes + 1] = at(from, planes_.beside(box.planes.end - 1, 1), row, column);
    for (int p = 0; p < patch.planes; ++p) {
      const Index plane = box.planes.first + p;
      patch.in[p + 1] = at(from, plane, row, column);
      patch.out[p] = at(to, plane, row, column);
      patch.source[p] = pass_.source != nullptr ? at(source(), plane, row, column) : nullptr;
    }
    patch.in_pitch = pitch(from);
    patch.out_pitch = pitch(to);
    patch.source_pitch = pitch(source());
    patch.row_before = row_offset(from, rows_.beside(row, -1)) - row_offset(from, row);
    patch.row_after = row_offset(from, rows_.beside(row, 1)) - row_offset(from, row);
    patch.starts_at_face = columns_.on_face(column);
    patch.stops_at_face = columns_.on_face(box.columns.end - 1);
    patch.ends = columns_.boundary();
    return patch;
  }

  /// For rows on a fixed or a zero face.
  void hold(const Box& box, Store from, Store to) const {
    const Index width = box.columns.size();
    for (Index plane = box.planes.first; plane < box.planes.end; ++plane) {
      const Value* in = at(from, plane, box.rows.first, box.columns.first);
      Value* out = at(to, plane, box.rows.first, box.columns.first);
      const bool zero = planes_.zeroes(plane) || rows_.zeroes(box.rows.first);
      for (Index index = 0; index < box.rows.size(); ++index) {
        Value* row = out + index * pitch(to);
        zero ? std::fill_n(row, width, 0) : std::copy_n(in + index * pitch(from), width, row);
        if (columns_.zeroes(box.columns.first)) row[0] = 0;
        if (columns_.zeroes(box.columns.end - 1)) row[width - 1] = 0;
      }
    }
  }

  void measure(const Box& box, int step, Value tolerance) const {
    std::atomic<Value>& largest = findings_.changes[step - 1];
    const bool exact = pass_.is_last && step == pass_.depth;
    const Span planes = box.planes & planes_.span(), rows = box.rows & rows_.span(),
               columns = columns_.span();
    for (Index plane = planes.first; plane < planes.end && !rows.empty(); ++plane) {
      Value known = largest.load(std::memory_order_relaxed);
      if (known > tolerance && !exact) return;
      const auto rows_in = [&](Store store) {
        return Rows<Value>{at(store, plane, rows.first, columns.first), pitch(store)};
      };
      const Value change = kernels_.largest_change(rows_in(after(step - 1)), rows_in(after(step)),
                                                   rows.size(), columns.size());
      while (change > known && !largest.compare_exchange_weak(known, change)) {
      }
    }
  }

  void deliver(const Box& box) const {
    const Store result = after(pass_.depth);
    for (Index plane = box.planes.first; plane < box.planes.end && pass_.checks_finite; ++plane) {
      const Rows<Value> rows = {at(result, plane, box.rows.first, box.columns.first), pitch(result)};
      if (!kernels_.all_finite(rows, box.rows.size(), box.columns.size())) findings_.finite = false;
    }
    if (result.is_ring) copy(box, result, {pass_.to, false});
  }

  const Plan& plan_;
  const Kernels<Value>& kernels_;
  const Pass<Value>& pass_;
  Findings<Value>& findings_;
  Rings<Value> rings_;
  Value* workspace_ = nullptr;
  Axis planes_, rows_, columns_;
  Extents origin_;  ///< of the rings
  bool turned_, reads_grid_;
};

}  // namespace indwell::stepping::cpu
