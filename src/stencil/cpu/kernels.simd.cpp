#include "stencil/cpu/kernels.hpp"

#include "core/vec.hpp"

namespace indwell::stepping::cpu {
namespace {

namespace hn = simd::hn;

constexpr std::size_t cache_line = 64;

template <class Value>
constexpr int lanes = static_cast<int>(hn::MaxLanes(hn::ScalableTag<Value>()));

/// Neighbouring cells of a row, as the formula's value type.
template <class Value, int Count>
struct Cells {
  static constexpr hn::CappedTag<Value, Count> tag = {};
  hn::Vec<hn::CappedTag<Value, Count>> raw;

  INDWELL_PORTABLE static Cells all(Value value) { return {hn::Set(tag, value)}; }
  INDWELL_PORTABLE static Cells load(const Value* first) { return {hn::LoadU(tag, first)}; }
  INDWELL_PORTABLE void store(Value* first) const { hn::StoreU(raw, tag, first); }

  INDWELL_PORTABLE friend Cells operator+(Cells a, Cells b) { return {hn::Add(a.raw, b.raw)}; }
  INDWELL_PORTABLE friend Cells operator*(Cells a, Cells b) { return {hn::Mul(a.raw, b.raw)}; }
  INDWELL_PORTABLE friend Cells fma(Cells a, Cells b, Cells c) { return {hn::MulAdd(a.raw, b.raw, c.raw)}; }
};

/// A cell's two neighbours along one axis.
template <class V>
struct Pair {
  V before, after;
};

/// Some cells of each of a patch's rows, and the offsets of their neighbours in the row.
struct Columns {
  Index first, count;
  Index left = -1, right = 1;
};

/// Needs `Count` columns or more. A row's first and last vectors overlap the aligned ones between them.
template <int Count, int Planes, Axes Order, bool Sourced, class Value>
[[gnu::noinline]] void step_columns(const Patch<Value>& original, const Weights<Value>& given,
                                    Columns columns) {
  using V = Cells<Value, Count>;
  const Weights<V> weights = {V::all(given.centre),   V::all(given.z_before), V::all(given.z_after),
                              V::all(given.y_before), V::all(given.y_after),  V::all(given.x_before),
                              V::all(given.x_after)};
  // A vector's store may alias anything, so what the loop reads is copied.
  const Value *in[Planes + 2], *source[Planes];
  Value* out[Planes];
  INDWELL_UNROLL for (int p = 0; p < Planes + 2; ++p) in[p] = original.in[p] + columns.first;
  INDWELL_UNROLL for (int p = 0; p < Planes; ++p) {
    out[p] = original.out[p] + columns.first;
    if constexpr (Sourced) source[p] = original.source[p] + columns.first;
  }
  const Index row_before = original.row_before, row_after = original.row_after;
  const Index left = Count == 1 ? columns.left : -1, right = Count == 1 ? columns.right : 1;
  const Index last = columns.count - Count;

  for (Index rows = original.rows;;) {
    Index aligned = -static_cast<Index>(reinterpret_cast<std::uintptr_t>(out[0]) / sizeof(Value) % Count);
    for (Index at = 0;; at = aligned < last ? aligned : last) {
      V before = V::load(in[0] + at), cell = V::load(in[1] + at);
      INDWELL_UNROLL for (int p = 0; p < Planes; ++p) {
        const Value* here = in[p + 1] + at;
        const Pair<V> plane = {before, V::load(in[p + 2] + at)};
        const Pair<V> row = {V::load(here + row_before), V::load(here + row_after)};
        const Pair<V> column = {V::load(here + left), V::load(here + right)};
        const Pair<V> z = Order == Axes::yxz ? column : plane;
        const Pair<V> y = Order == Axes::zyx ? row : Order == Axes::zxy ? column : plane;
        const Pair<V> x = Order == Axes::zyx ? column : row;
        V sum = weights.add_plane(weights.begin(z.before), cell, y.before, y.after, x.before, x.after);
        if constexpr (Sourced) sum = sum + V::load(source[p] + at);
        // Intel's cores fetch the lines of interleaved stores one at a time, unless they are asked sooner.
        if constexpr (sizeof(V) == cache_line) __builtin_prefetch(out[p] + at + 4 * Count);
        weights.finish(sum, z.after).store(out[p] + at);
        before = cell;
        cell = plane.after;
      }
      if (at == last) break;
      aligned += Count;
    }
    if (--rows == 0) return;
    INDWELL_UNROLL for (int p = 0; p < Planes + 2; ++p) in[p] += original.in_pitch;
    INDWELL_UNROLL for (int p = 0; p < Planes; ++p) {
      out[p] += original.out_pitch;
      if constexpr (Sourced) source[p] += original.source_pitch;
    }
  }
}

template <class Value>
void hold_column(const Patch<Value>& patch, Index column) {
  const bool zero = patch.ends == Boundary::zero;
  for (int p = 0; p < patch.planes; ++p) {
    const Value* in = patch.in[p + 1] + column;
    Value* out = patch.out[p] + column;
    for (Index row = 0; row < patch.rows; ++row)
      out[row * patch.out_pitch] = zero ? 0 : in[row * patch.in_pitch];
  }
}

template <int Planes, Axes Order, bool Sourced, class Value>
void step_patch(const Patch<Value>& patch, const Weights<Value>& weights) {
  constexpr int wide = lanes<Value>, narrow = Order == Axes::zyx ? 16 / sizeof(Value) : 1;
  const Columns inner = {patch.starts_at_face, patch.width - patch.starts_at_face - patch.stops_at_face};
  if (inner.count >= wide) {
    step_columns<wide, Planes, Order, Sourced>(patch, weights, inner);
  } else if (inner.count >= narrow) {
    step_columns<narrow, Planes, Order, Sourced>(patch, weights, inner);
  } else if (inner.count > 0) {
    step_columns<1, Planes, Order, Sourced>(patch, weights, inner);
  }

  const Index last = patch.width - 1, across = patch.ends == Boundary::periodic ? last : 0;
  const auto step_end = [&](Columns end) {
    if (holds_its_cells(patch.ends)) return hold_column(patch, end.first);
    step_columns<1, Planes, Order, Sourced>(patch, weights, end);
  };
  if (patch.starts_at_face) step_end({0, 1, across, 1});
  if (patch.stops_at_face) step_end({last, 1, -1, -across});
}

template <class Value>
void step(const Patch<Value>& patch, const Weights<Value>& weights, Axes axes) {
  const auto run = [&]<bool Sourced>(Constant<Sourced>) {
    if (axes == Axes::zxy) return step_patch<1, Axes::zxy, Sourced>(patch, weights);
    if (axes == Axes::yxz) return step_patch<1, Axes::yxz, Sourced>(patch, weights);
    if (patch.planes == 1) return step_patch<1, Axes::zyx, Sourced>(patch, weights);
    step_patch<stacked_planes, Axes::zyx, Sourced>(patch, weights);
  };
  patch.source[0] != nullptr ? run(Constant<true>{}) : run(Constant<false>{});
}

/// Calls `visit(load)` for each vector of the rows. `load(values)` pads the end of a row with zeros.
template <class Value, class Visit>
INDWELL_PORTABLE void for_each_vector(Index rows, Index width, const Visit& visit) {
  constexpr hn::ScalableTag<Value> tag;
  for (Index row = 0; row < rows; ++row) {
    Index at = 0;
    for (; at + lanes<Value> <= width; at += lanes<Value>) {
      visit([&](Rows<Value> values) { return hn::LoadU(tag, values.data + row * values.pitch + at); });
    }
    if (at == width) continue;
    visit([&](Rows<Value> values) {
      return hn::LoadN(tag, values.data + row * values.pitch + at, width - at);
    });
  }
}

template <class Value>
Value largest_change(Rows<Value> before, Rows<Value> after, Index rows, Index width) {
  constexpr hn::ScalableTag<Value> tag;
  auto largest = hn::Zero(tag);
  for_each_vector<Value>(rows, width, [&](auto load) {
    const auto change = hn::AbsDiff(load(after), load(before));
    largest = hn::Max(largest, hn::IfThenZeroElse(hn::IsNaN(change), change));
  });
  return hn::ReduceMax(tag, largest);
}

template <class Value>
bool all_finite(Rows<Value> values, Index rows, Index width) {
  constexpr hn::ScalableTag<Value> tag;
  auto nan_unless_finite = hn::Zero(tag);
  for_each_vector<Value>(rows, width, [&](auto load) {
    nan_unless_finite = hn::Or(nan_unless_finite, hn::Mul(load(values), hn::Zero(tag)));
  });
  return hn::AllFalse(tag, hn::IsNaN(nan_unless_finite));
}

}  // namespace

template <>
Kernels<float> kernels<simd::level, float>() {
  return {step<float>, largest_change<float>, all_finite<float>};
}

template <>
Kernels<double> kernels<simd::level, double>() {
  return {step<double>, largest_change<double>, all_finite<double>};
}

}  // namespace indwell::stepping::cpu
