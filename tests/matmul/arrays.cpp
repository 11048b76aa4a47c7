#include "matmul/arrays.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "core/random.hpp"

namespace indwell::matmul_test {
namespace {

/// No arithmetic gives this NaN from those in the data, so a gap that is written changes.
const float gap_value = std::bit_cast<float>(0xff812345U);

/// One value of `a` or `b`. `line` is its row in `a` or its column in `b`, and `k` its place along the depth.
struct Cell {
  bool in_a;
  std::int64_t line, k, depth;
  Random own, shared;

  [[nodiscard]] float positive() const {
    return static_cast<float>(static_cast<double>(own.bits(0)) * 0x1p-64);
  }
  [[nodiscard]] float sign() const { return own.bits(1) % 2 == 0 ? 1 : -1; }
  [[nodiscard]] float near_one() const { return sign() * (1 + positive()) / 2; }
  [[nodiscard]] float normal() const { return own.normal(2); }
  [[nodiscard]] static float magnitude(std::uint64_t bits) {
    return std::ldexp(1.0F, static_cast<int>(bits % 101) - 50);
  }
  [[nodiscard]] float wide() const { return near_one() * magnitude(own.bits(3)); }

  [[nodiscard]] float picks() const {
    return static_cast<float>(k == static_cast<std::int64_t>(shared.bits(line) % depth));
  }

  [[nodiscard]] float integer() const {
    const std::int64_t most = in_a ? std::clamp<std::int64_t>((1 << 19) / depth, 1, 5000) : 4;
    return sign() * static_cast<float>(own.bits(0) % (most + 1));
  }

  [[nodiscard]] float value(Kind kind) const {
    const auto terms = static_cast<float>(depth);
    switch (kind) {
      case Kind::positive: return positive();
      case Kind::integers: return integer();
      case Kind::huge_factor:
        return in_a ? FLT_MAX * (k % 7 == 0 ? sign() : near_one()) : near_one() / terms / 8;
      case Kind::huge_sums: return std::abs(near_one()) * 1.8e19F / std::sqrt(terms);
      case Kind::overflowing: return std::abs(near_one()) * (line % 5 == 0 ? 1e25F : 1);
      case Kind::tiny_factor: return in_a ? 2 * FLT_MIN * near_one() : 1e6F * near_one();
      case Kind::subnormal_factor: return in_a ? 1e30F * normal() : FLT_MIN / 16 * normal();
      case Kind::subnormal_sums: return 1e-20F * normal();
      case Kind::huge_times_tiny: return normal() * (in_a ? 1e36F : 1e-36F);
      case Kind::scaled_lines: return normal() * magnitude(shared.branch(in_a).bits(line));
      case Kind::wide_lines: return wide();
      case Kind::balanced:
        return in_a ? normal() * magnitude(shared.bits(k)) : normal() / magnitude(shared.bits(k));
      case Kind::selected: return in_a ? wide() : picks();
      case Kind::permuted: return in_a ? normal() : picks();
      case Kind::sparse: return own.bits(1) % 10 == 0 ? normal() : 0;
      case Kind::graph: return static_cast<float>(own.bits(1) % 10 == 0);
      case Kind::drowned: return k % 64 == 0 ? static_cast<float>(in_a) : in_a ? 5e-11F : positive();
      case Kind::not_finite: return own.bits(1) % 8 == 0 ? 0 : normal();
      default: return normal();
    }
  }
};

/// Edges and corners get theirs, as that is where a kernel pads.
void spoil(Array& x, Random random) {
  const Strided<float> shape = x.shape();
  if (shape.batch * shape.rows * shape.cols == 0) return;
  auto any = [&, draw = 0](std::int64_t count) mutable {
    return static_cast<std::int64_t>(random.bits(draw++) % count);
  };
  const std::int64_t index = any(shape.batch), row = any(shape.rows), col = any(shape.cols);
  if (shape.rows > 4 && shape.cols > 4) {
    x(index, row, col) = NAN;
    x(0, 0, col) = -INFINITY;
    x(0, row, 0) = INFINITY;
  }
  x(shape.batch - 1, shape.rows - 1, shape.cols - 1) = INFINITY;
}

}  // namespace

Array::Array(std::int64_t batch, std::int64_t rows, std::int64_t cols, const Layout& layout)
    : origin_(layout.margin) {
  const std::int64_t line = (layout.by_columns ? rows : cols) * layout.step + layout.gap;
  shape_ = {.rows = rows,
            .cols = cols,
            .row_stride = layout.row_sign * (layout.by_columns ? layout.step : line),
            .col_stride = layout.col_sign * (layout.by_columns ? line : layout.step),
            .batch = batch,
            .batch_stride = layout.batch_sign * (line * (layout.by_columns ? cols : rows) + layout.gap)};
  std::int64_t size = 2 * layout.margin;
  if (batch * rows * cols > 0) {
    ++size;
    for (const std::int64_t reach : {(rows - 1) * shape_.row_stride, (cols - 1) * shape_.col_stride,
                                     (batch - 1) * shape_.batch_stride}) {
      size += std::abs(reach);
      if (reach < 0) origin_ -= reach;
    }
  }
  memory.assign(size, gap_value);
}

Matrix Array::placed_on(Device device) const {
  return Matrix::copy_of({memory.data(), std::ssize(memory), 1}, device);
}

Strided<float> Array::in(Matrix& copy) const {
  Strided<float> matrices = shape_;
  matrices.data = copy.data() + origin_;
  matrices.device = copy.device();
  return matrices;
}

void Array::read(const Matrix& copy) {
  const Matrix host = Matrix::copy_of(copy);
  memory.assign(host.data(), host.data() + host.size());
}

void fill(Kind kind, std::uint64_t seed, Array& a, Array& b) {
  const Random shared(seed, Purpose::synthetic_data);
  const std::int64_t depth = a.shape().cols;
  std::uint64_t drawn = 2;
  a.for_each([&](auto index, auto row, auto k) {
    a(index, row, k) = Cell{true, row, k, depth, shared.branch(drawn++), shared}.value(kind);
  });
  b.for_each([&](auto index, auto k, auto col) {
    b(index, k, col) = Cell{false, col, k, depth, shared.branch(drawn++), shared}.value(kind);
  });
  if (kind != Kind::not_finite) return;
  if (seed % 3 != 0) spoil(a, shared.branch(drawn));
  if (seed % 3 != 2) spoil(b, shared.branch(drawn + 1));
}

bool same_bits(const std::vector<float>& one, const std::vector<float>& other) {
  const auto bits = [](float value) { return std::bit_cast<std::uint32_t>(value); };
  return std::ranges::equal(one, other, {}, bits, bits);
}

}  // namespace indwell::matmul_test
