#pragma once

#include <string>

#include "core/backend.hpp"
#include "matmul/arrays.hpp"

namespace indwell::matmul_test {

struct Shape {
  std::int64_t rows = 1, depth = 1, cols = 1, batch = 1;
};

/// All that decides a product's operands.
struct Case {
  Shape shape;
  Kind kind = Kind::normal;
  Layout a = {}, b = {}, c = {};
  bool shared_a = false, shared_b = false;
  MatmulOptions options = {};
  std::uint64_t seed = 1;

  [[nodiscard]] std::string describe() const;
};

/// A case's values. `c` is NaN where it must not be read, and so are the inputs.
struct Operands {
  explicit Operands(const Case& problem);

  Array a, b, c;
};

/// Where each operand lives.
struct Homes {
  Device a, b, c;
};

class MatmulTest : public test::BackendTest {
 public:
  static Homes on_the_device() { return {GetParam().device, GetParam().device, GetParam().device}; }

  /// What becomes of `operands.c`.
  static Array multiply(const Operands& operands, const MatmulOptions& options,
                        const Homes& homes = on_the_device(), const RunOptions& run = on_device());

  /// Compares with a float64 product: each entry, or some thousands of a large product's, and their errors as
  /// a whole with those of a sequential float32 sum. Nothing but the entries may have changed.
  static testing::AssertionResult is_product(const Case& problem, const Operands& operands,
                                             const Array& result);

  static testing::AssertionResult multiplies(const Case& problem, const Homes& homes = on_the_device(),
                                             const RunOptions& run = on_device());
};

/// Also runs under every plan that a GPU can be forced to take.
class MatmulEveryPlanTest : public MatmulTest {};

}  // namespace indwell::matmul_test
