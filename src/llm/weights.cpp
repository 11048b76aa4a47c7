#include "llm/weights.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "indwell/error.hpp"
#include "io/memory.hpp"
#include "llm/cpu/kernels.hpp"
#include "llm/cpu/workers.hpp"

namespace indwell::llm {
namespace {

constexpr std::int64_t cache_line = 64;

int group_for(const Tensor& tensor) {
  return tensor.cols % 64 == 0 ? 64 : static_cast<int>(std::gcd<std::int64_t>(tensor.size(), 32));
}

std::vector<Tensor*> matrices_of(Weights& weights) {
  std::vector<Tensor*> matrices{&weights.embedding};
  if (!weights.tied()) matrices.push_back(&weights.classifier);
  for (Layer& layer : weights.layers) {
    matrices.insert(matrices.end(), {&layer.query, &layer.key, &layer.value, &layer.output, &layer.gate,
                                     &layer.up, &layer.down});
  }
  return matrices;
}

void copy_gains(Weights& weights) {
  const std::size_t width = weights.shape.width;
  const auto gains = std::make_shared<std::vector<float>>((2 * weights.layers.size() + 1) * width);
  float* next = gains->data();
  const auto copy = [&](const float*& source) {
    next = std::copy_n(source, width, next);
    source = next - width;
  };
  for (Layer& layer : weights.layers) {
    copy(layer.attention_gains);
    copy(layer.ffn_gains);
  }
  copy(weights.final_gains);
  weights.owners.push_back(gains);
}

void drop_pages(const std::byte* start, std::int64_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const std::uintptr_t before = address % sysconf(_SC_PAGESIZE);
  madvise(reinterpret_cast<void*>(address - before), before + bytes, MADV_DONTNEED);
}

class Converter {
 public:
  Converter(WeightType type, bool mapped, const RunOptions& run)
      : type_(type), mapped_(mapped), workers_(allowed_threads(run.threads), run.cancelled) {}

  /// In whole cache lines.
  [[nodiscard]] std::int64_t bytes(const Tensor& source) const {
    const std::int64_t scales = type_ == WeightType::int8 ? source.size() / group_for(source) : 0;
    return scales_offset(source) + round_up(scales * std::int64_t{sizeof(float)}, cache_line);
  }

  Tensor convert(const Tensor& source, std::byte* memory) {
    constexpr std::int64_t piece = 1 << 18;
    Tensor target{type_, source.rows, source.cols, memory};
    std::byte* scales = memory + scales_offset(source);
    if (type_ == WeightType::int8) {
      target.scales = scales;
      target.group = group_for(source);
    }
    const auto pieces = static_cast<int>(ceil_div(source.size(), piece));
    workers_.for_each(pieces, [&](int index, int member) {
      if (member == 0) workers_.poll();
      const std::int64_t begin = index * piece, end = std::min(begin + piece, source.size());
      for (std::int64_t first = begin; first < end; first += run_length) {
        convert_run(source, first, static_cast<int>(std::min<std::int64_t>(run_length, end - first)), memory,
                    reinterpret_cast<float*>(scales));
      }
      drop(source, begin, end);
    });
    drop(source, 0, source.size());  // A fault also maps its neighbours, some of which had been dropped.
    return target;
  }

 private:
  static constexpr int run_length = 2048;

  [[nodiscard]] std::int64_t scales_offset(const Tensor& source) const {
    return round_up(source.size() * value_bytes(type_), cache_line);
  }

  void convert_run(const Tensor& source, std::int64_t first, int count, std::byte* values,
                   float* scales) const {
    float floats[run_length];
    kernels_.expand(source, first, count, floats);
    values += first * value_bytes(type_);
    if (type_ == WeightType::int8) {
      const int group = group_for(source);
      return kernels_.quantise(floats, count, group, values, scales + first / group);
    }
    if (type_ == WeightType::float16) check_float16({floats, floats + count});
    kernels_.narrow(floats, count, type_, values);
  }

  void check_float16(std::span<const float> floats) const {
    constexpr float rounds_to_infinity = 65520;
    const cpu::Extremes extremes = kernels_.extremes(floats.data(), static_cast<int>(floats.size()));
    if (extremes.finite && std::max(extremes.most, -extremes.least) < rounds_to_infinity) return;
    for (const float value : floats) {
      if (std::isfinite(value) && std::abs(value) >= rounds_to_infinity) {
        throw InputError(
            fmt::format("the weight {} does not fit in float16; use bf16 or f32 weights", value));
      }
    }
  }

  void drop(const Tensor& source, std::int64_t begin, std::int64_t end) const {
    const int size = value_bytes(source.type);
    if (mapped_) drop_pages(source.values + begin * size, (end - begin) * size);
  }

  WeightType type_;
  bool mapped_;
  const cpu::Kernels& kernels_ = cpu::current_kernels();
  cpu::Workers workers_;
};

}  // namespace

double Weights::per_token(std::int64_t (Tensor::*measure)() const) const {
  std::int64_t sum = (classifier.*measure)();
  for (const Layer& layer : layers) {
    for (const Tensor& tensor :
         {layer.query, layer.key, layer.value, layer.output, layer.gate, layer.up, layer.down}) {
      sum += (tensor.*measure)();
    }
  }
  return static_cast<double>(sum);
}

void expand_rows(const Tensor& tensor, int first, int count, float* floats) {
  const std::int64_t cols = tensor.cols;
  cpu::current_kernels().expand(tensor, first * cols, count * cols, floats);
}

Weights convert(const Weights& weights, WeightType type, const RunOptions& run) {
  if (type == weights.type) return weights;
  Weights result = weights;
  result.type = type;
  result.mapped = false;
  result.owners.clear();
  copy_gains(result);

  Converter converter(type, weights.mapped, run);
  const std::vector<Tensor*> matrices = matrices_of(result);
  std::int64_t bytes = 0;
  for (const Tensor* matrix : matrices) bytes += converter.bytes(*matrix);
  io::require_memory(static_cast<double>(bytes), "the converted model",
                     "keep the file's own type of weights");
  const auto memory = std::make_shared<Matrix>(cpu::allocate(bytes));
  result.owners.push_back(memory);
  auto* next = reinterpret_cast<std::byte*>(memory->data());
  for (Tensor* matrix : matrices) {
    *matrix = converter.convert(*matrix, next);
    next += converter.bytes(*matrix);
  }
  if (weights.tied()) result.classifier = result.embedding;
  return result;
}

}  // namespace indwell::llm
