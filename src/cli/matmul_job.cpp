#include "cli/matmul_job.hpp"

#include <fmt/format.h>

#include "io/memory.hpp"
#include "io/table/text.hpp"
#include "matmul/layout.hpp"

namespace indwell::cli {

MatmulJob::MatmulJob(const MatmulArguments& arguments)
    : arguments_(arguments), a_(read(arguments.a)), b_(read(arguments.b)) {
  pair_shapes();
  claim_.options = {arguments.alpha, arguments.beta.value_or(arguments.start ? 1 : 0), arguments.precision};
  if (!arguments.start) return;
  start_ = read(*arguments.start);
  if (!fits(start_)) {
    throw InputError(
        fmt::format("{} is {}, but the product is {}; give --add a matrix of the product's shape",
                    start_.name, io::shown(start_.shape), io::shown(shape_)));
  }
  claim_.start = like_result(start_);
}

io::Array<float> MatmulJob::read(const std::string& path) {
  io::Array<float> array = io::read_array<float>(path, arguments_.common.run);
  notes_.insert(notes_.end(), array.notes.begin(), array.notes.end());
  return array;
}

void MatmulJob::pair_shapes() {
  const auto operand = [](const io::Array<float>& array, bool transpose, bool vector_is_column) {
    if (array.shape.empty())
      throw InputError(
          fmt::format("{} is a single number, not a matrix; to scale a product, use --alpha", array.name));
    return (array.shape.size() == 1 ? vector_is_column : transpose) ? array.matrices().transposed()
                                                                    : array.matrices();
  };
  const Strided<const float> a = claim_.a = operand(a_, arguments_.transpose_a, false);
  const Strided<const float> b = claim_.b = operand(b_, arguments_.transpose_b, true);
  const auto named = [](const io::Array<float>& array, bool transposed) {
    return fmt::format("{} ({}{})", array.name, io::shown(array.shape), transposed ? ", transposed" : "");
  };
  const std::string first = named(a_, arguments_.transpose_a), second = named(b_, arguments_.transpose_b);
  if (a.cols != b.rows) {
    throw InputError(fmt::format(
        "{} has {}, but {} has {}; these must be equal, so check the files' order, or transpose one", first,
        io::counted(a.cols, "column"), second, io::counted(b.rows, "row")));
  }
  if (a.batch != b.batch && a.batch != 1 && b.batch != 1) {
    throw InputError(
        fmt::format("{} holds {} matrices, but {} holds {}; give both as many, or either just one", first,
                    a.batch, second, b.batch));
  }
  const std::int64_t batch = a.batch == 1 ? b.batch : a.batch;
  if (a_.shape.size() == 3 || b_.shape.size() == 3) shape_.push_back(batch);
  if (a_.shape.size() > 1) shape_.push_back(a.rows);
  if (b_.shape.size() > 1) shape_.push_back(b.cols);
  claim_.result = {.rows = a.rows, .cols = b.cols, .batch = batch, .batch_stride = 0};
}

template <class Value>
Strided<const Value> MatmulJob::like_result(const io::Array<Value>& array) const {
  Strided<const Value> x = array.matrices();
  if (array.shape != shape_) return x;
  // A vector operand has no axis in the result, so the file's axes are further out than they seem.
  if (b_.shape.size() == 1) x = {x.data, x.cols, 1, x.col_stride, 1, x.rows, x.row_stride};
  if (a_.shape.size() == 1) x = {x.data, 1, x.cols, x.cols, x.col_stride, x.rows, x.row_stride};
  return x;
}

void MatmulJob::allocate() {
  Strided<const float>& c = claim_.result;
  const double bytes = static_cast<double>(c.batch) * static_cast<double>(c.rows) *
                       static_cast<double>(c.cols) * sizeof(float);
  io::require_memory(
      bytes + (arguments_.expected ? bytes_to_check(claim_) : 0),
      fmt::format("the product of {} and {}, which is {},", a_.name, b_.name, io::shown(shape_)));
  c.batch_stride = bytes == 0 ? 0 : c.rows * c.cols;
  values_ = Matrix(c.batch, c.batch_stride);
  c.data = values_.data();
}

Device MatmulJob::multiply() {
  const Strided<const float>& shape = result();
  const Strided<float> c{.data = values_.data(),
                         .rows = shape.rows,
                         .cols = shape.cols,
                         .batch = shape.batch,
                         .batch_stride = shape.batch_stride};
  if (claim_.options.beta != 0 && values_.size() > 0) product::copy_on_cpu({claim_.start, c});
  return matmul(claim_.a, claim_.b, c, claim_.options, arguments_.common.run);
}

product::Verdict MatmulJob::check(const io::Array<double>& expected) const {
  return product::check(claim_,
                        {.values = like_result(expected),
                         .digits = expected.digits,
                         .rounded_to_whole = arguments_.decimals == 0,
                         .half_precision = expected.stored_as == "float16"},
                        arguments_.common.run);
}

}  // namespace indwell::cli
