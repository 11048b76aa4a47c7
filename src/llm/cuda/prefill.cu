#include "llm/cuda/prefill.hpp"

#include <algorithm>

#include "core/cuda/sync.cuh"
#include "llm/cuda/attention.cuh"
#include "matmul/product.hpp"

namespace indwell::llm::resident {
namespace {

constexpr int warps = 8, threads = 32 * warps;
constexpr int most_batch = 1024;
constexpr int most_widened_floats = 4 << 20, most_result_floats = 4 << 20;

/// Each kernel here gives a warp to a row.
__device__ __forceinline__ int warp_row() { return static_cast<int>(blockIdx.x * warps + threadIdx.x / 32); }

gpu::Launch a_warp_for_each(int rows, int block_rows = 1) {
  return {.blocks = ceil_div(rows, warps), .block_rows = block_rows, .threads = threads, .early = true};
}

/// Writes `count` rows as float32: those that `picks` names, or else the first.
__global__ void __launch_bounds__(threads) widen(Rows rows, const Token* picks, int count, float* floats) {
  gpu::take_turn();
  const int index = warp_row();
  if (index >= count) return;
  const std::byte* row = rows.row(0, picks == nullptr ? index : picks[index]);
  with_type(rows.type, [&](auto type) {
#pragma unroll 4
    for (int unit = gpu::lane(); unit < rows.units; unit += 32)
      gpu::as_float4(floats + 4 * (index * rows.units + unit)) =
          load_unit<decltype(type)::value>(rows, row, unit);
  });
}

__global__ void __launch_bounds__(threads) normalise(const __grid_constant__ Model model, int half,
                                                     const float* residual, int count, float* normed) {
  gpu::take_turn();
  if (warp_row() >= count) return;
  const int width = model.padded_width, start = warp_row() * width;
  float squares = 0;
  for (int column = gpu::lane(); column < width; column += 32)
    squares += residual[start + column] * residual[start + column];
  const float factor =
      norm_factor(gpu::sum_lanes(squares) / static_cast<float>(model.shape.width), model.norm_epsilon);
  for (int column = gpu::lane(); column < width; column += 32)
    normed[start + column] = residual[start + column] * factor * model.gains[half * width + column];
}

/// One layer's attention for a batch.
struct Batch {
  Model model;
  Cache cache;
  int layer, first, count;
  float *projected, *attended;

  /// The keys' heads follow the query's, and the values' follow them.
  [[nodiscard]] __device__ float* head(int token, int head) const {
    return projected + token * model.stages[qkv].count + head * model.shape.head_size;
  }
};

/// Applies RoPE, to queries in place and to keys on their way to the cache. A row of blocks has a head.
__global__ void __launch_bounds__(threads) turn_and_cache(const __grid_constant__ Batch batch) {
  gpu::take_turn();
  const Shape& shape = batch.model.shape;
  const int token = warp_row(), position = batch.first + token;
  if (token >= batch.count) return;
  const int kv_head = static_cast<int>(blockIdx.y) - shape.heads;
  const bool is_value = kv_head >= shape.kv_heads;
  auto* head = reinterpret_cast<float2*>(batch.head(token, static_cast<int>(blockIdx.y)));
  for (int pair = gpu::lane(); pair < shape.head_size / 2; pair += 32) {
    float2 values = head[pair];
    if (!is_value) batch.cache.turns[position * (shape.head_size / 2) + pair].apply(values.x, values.y);
    if (kv_head < 0) {
      head[pair] = values;
      continue;
    }
    with_pages(batch.model, batch.cache, batch.layer, kv_head % shape.kv_heads,
               [&]<class Pages>(Pages* pages) {
                 Pages& page = pages[position / Pages::positions];
                 const int within = position % Pages::positions;
                 (is_value ? page.value(within, 2 * pair) : page.key(within, 2 * pair)) =
                     typename Pages::Narrow(values);
               });
  }
}

/// A row of blocks has a head. A block's warps read the same positions at about the same time, from the L1
/// cache.
__global__ void __launch_bounds__(threads) attend(const __grid_constant__ Batch batch) {
  gpu::take_turn();
  const Shape& shape = batch.model.shape;
  const int token = batch.count - 1 - warp_row();  // The longest start first.
  if (token < 0) return;
  const int head = static_cast<int>(blockIdx.y), positions = batch.first + token + 1, lane = gpu::lane();
  const float* asked = batch.head(token, head);
  const auto scaled = [&](int column) {
    return column < shape.head_size ? asked[column] * query_scale(shape.head_size) : 0;
  };
  float* result = batch.attended + token * 4 * batch.model.stages[output].units + head * shape.head_size;
  with_pages(batch.model, batch.cache, batch.layer, batch.model.kv_head_of(head),
             [&]<class Pages>(const Pages* page) {
               float4 query[4];
#pragma unroll
               for (int quarter = 0; quarter < 4; ++quarter) {
                 const int column = Pages::key_column(lane, quarter);
                 query[quarter] = {scaled(column), scaled(column + 1), scaled(column + 2),
                                   scaled(column + 3)};
               }
               Blend<Pages::wide> blend;
#pragma unroll 1
               for (int left = positions; left > 0; left -= Pages::positions, ++page)
                 blend.template add<Pages>(query, page->load(lane), lane, left);
               blend.scale(1 / blend.weight);
#pragma unroll
               for (int pair = 0; pair < Pages::wide; ++pair) {
                 if (const int column = Pages::value_column(lane, pair); column < shape.head_size)
                   *reinterpret_cast<float2*>(result + column) = blend.sums[pair];
               }
             });
}

__global__ void __launch_bounds__(threads) gate(const float2* pairs, int count, float* hidden) {
  gpu::take_turn();
  const auto index = static_cast<int>(blockIdx.x * threads + threadIdx.x);
  if (index < count) hidden[index] = swiglu(pairs[index].x, pairs[index].y);
}

int widest_result(const Model& model) {
  return std::max({model.stages[qkv].count, model.stages[gate_up].count, model.padded_width});
}

}  // namespace

Prefill::Prefill(gpu::Scope& scope, const Model& model, const Cache& cache, int tokens)
    : scope_(scope),
      model_(model),
      cache_(cache),
      batch_(std::min(tokens, std::clamp(most_result_floats / widest_result(model), 1, most_batch))),
      residual_(scope.allocate<float>(batch_ * model.padded_width)),
      normed_(scope.allocate<float>(batch_ * model.padded_width)),
      projected_(scope.allocate<float>(batch_ * widest_result(model))),
      attended_(scope.zeros<float>(batch_ * 4 * model.stages[output].units)),
      hidden_(scope.allocate<float>(batch_ * 4 * model.stages[down].units)) {
  if (std::ranges::any_of(model.stages, [](const Rows& rows) { return rows.type != WeightType::float32; }))
    widened_ = scope.allocate<float>(most_widened_floats);
}

void Prefill::multiply(Stage stage, int layer, const float* inputs, int count, float* results, bool add) {
  const Rows& rows = model_.stages[stage];
  const int outputs = stage == classifier ? model_.shape.vocabulary : rows.count, depth = 4 * rows.units;
  const int most = rows.type == WeightType::float32 ? outputs : most_widened_floats / depth;
  for (int first = 0; first < outputs; first += most) {
    const int some = std::min(most, outputs - first);
    Rows piece = rows;
    piece.data = rows.row(layer, first);
    const auto* floats = reinterpret_cast<const float*>(piece.data);
    if (rows.type != WeightType::float32) {
      scope_.launch(widen, a_warp_for_each(some), piece, nullptr, some, widened_);
      floats = widened_;
    }
    product::multiply_on_gpu(
        scope_,
        {.a = {inputs, count, depth},
         .b = Strided<const float>{floats, some, depth, floats == widened_ ? depth : rows.row_bytes / 4}
                  .transposed(),
         .c = {results + first, count, some, outputs},
         .options = {.beta = add ? 1.0F : 0.0F}},
        {});
  }
}

void Prefill::run(const Token* tokens, int first, int count, float* logits) {
  const Shape& shape = model_.shape;
  const auto multiply_normed = [&](int half, Stage stage, int layer, float* results) {
    scope_.launch(normalise, a_warp_for_each(count), model_, half, residual_, count, normed_);
    multiply(stage, layer, normed_, count, results);
  };
  scope_.launch(widen, a_warp_for_each(count), model_.embedding, tokens + first, count, residual_);
  for (int layer = 0; layer < shape.layers; ++layer) {
    const Batch batch{model_, cache_, layer, first, count, projected_, attended_};
    multiply_normed(2 * layer, qkv, layer, projected_);
    scope_.launch(turn_and_cache, a_warp_for_each(count, shape.heads + 2 * shape.kv_heads), batch);
    if (layer + 1 == shape.layers && logits == nullptr) return;
    scope_.launch(attend, a_warp_for_each(count, shape.heads), batch);
    multiply(output, layer, attended_, count, residual_, true);

    multiply_normed(2 * layer + 1, gate_up, layer, projected_);
    const int values = count * 4 * model_.stages[down].units;
    scope_.launch(gate, {.blocks = ceil_div(values, threads), .threads = threads, .early = true},
                  reinterpret_cast<const float2*>(projected_), values, hidden_);
    multiply(down, layer, hidden_, count, residual_, true);
  }
  multiply_normed(2 * shape.layers, classifier, 0, logits);
}

}  // namespace indwell::llm::resident
