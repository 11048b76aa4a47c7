#include "llm/cuda/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "indwell/error.hpp"

namespace indwell::llm::resident {
namespace {

/// A block with less of the model than this only makes the others wait.
constexpr double least_block_bytes = 32 << 10;
/// What stays in the L2 cache from token to token. Of an H100's 50 MB, 8 to 12 do best.
constexpr double cached_bytes = 10e6;
/// A block attends to this much of the cache in less time than it takes to join splits.
constexpr int most_unsplit_bytes = 64 << 10;

int tasks_of(const Model& model, int stage) { return model.stages[stage].count / task_rows(stage); }
int task_bytes(const Model& model, int stage) { return task_rows(stage) * model.stages[stage].row_bytes; }

/// The floats of a stage's input, with its padding.
int input_floats(const Model& model, int stage) {
  return 4 * round_up(model.stages[stage].units, stride_units(task_rows(stage)));
}

/// Gives the ring the rest of shared memory, if that holds two tasks of every stage.
void add_ring(Plan& plan, const Model& model, int free_bytes) {
  const int page_bytes = page_values * value_bytes(model.cache_type);
  int largest = page_bytes;
  for (int stage = 0; stage < stage_count; ++stage) largest = std::max(largest, task_bytes(model, stage));
  const auto slot_bytes = [&](int slots) { return (free_bytes - 4 * ring_state_floats) / slots / 128 * 128; };
  // A layer has at least four chunks, and a page must not be fetched before the last token has written to it.
  int slots = model.shape.layers > 1 ? 8 : 4;
  while (slots >= 2 && slot_bytes(slots) < largest) slots /= 2;
  if (slots < 2) return;
  plan.slots = slots;
  plan.slot_floats = slot_bytes(slots) / 4;
  plan.shared_bytes += 4 * ring_state_floats + slots * slot_bytes(slots);
  const auto chunking_for = [&](int bytes) {
    const int tasks = std::min(slot_bytes(slots) / bytes, Chunking::most_tasks);
    return Chunking{tasks, ceil_div(1U << 31, static_cast<unsigned>(tasks))};
  };
  for (int stage = 0; stage < stage_count; ++stage)
    plan.chunkings[stage] = chunking_for(task_bytes(model, stage));
  plan.page_chunking = chunking_for(page_bytes);

  // The layers wait for exchanges, and the classifier for memory, so the L2 cache goes to that.
  plan.cached_fraction = static_cast<float>(
      std::min(cached_bytes / static_cast<double>(model.stages[classifier].layer_bytes), 1.0));
}

}  // namespace

Plan plan_for(const Model& model, gpu::Limits limits) {
  Plan plan;
  // With 128 blocks an H100 takes up to a fifth less time than with 132, among which rows divide unevenly.
  const int most_blocks =
      limits.multiprocessors > 64 ? limits.multiprocessors / 8 * 8 : limits.multiprocessors;
  plan.blocks = static_cast<int>(std::clamp<double>(model.token_bytes() / least_block_bytes, 1, most_blocks));
  // A block without a part in some stage could be left behind by the others.
  for (int stage = 0; stage < stage_count; ++stage)
    plan.blocks = std::min(plan.blocks, tasks_of(model, stage));
  const auto most_tasks = [&](int stage) { return ceil_div(tasks_of(model, stage), plan.blocks); };
  plan.token_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(model.shape.vocabulary)));

  plan.unnormed = board_floats + std::max({input_floats(model, qkv), worker_warps * model.padded_head});
  plan.local_bins = plan.unnormed + 2 * most_tasks(classifier);
  plan.residuals = std::max(plan.unnormed + std::max(input_floats(model, output), input_floats(model, down)),
                            plan.local_bins + 3 * bins);
  plan.ring = round_up(plan.residuals + most_tasks(output), 32);
  plan.shared_bytes = 4 * plan.ring;
  const int free_bytes = limits.shared_bytes - plan.shared_bytes;
  if (free_bytes < 0) {
    throw Error(
        fmt::format("this model's vectors take {} KB of shared memory, and this GPU has {} KB; use the CPU",
                    ceil_div(plan.shared_bytes, 1 << 10), limits.shared_bytes >> 10));
  }
  if (limits.hopper) add_ring(plan, model, free_bytes);
  return plan;
}

int splits_at(int position, const Model& model, const Plan& plan) {
  const int bytes = 2 * model.padded_head * value_bytes(model.cache_type);
  if (position < most_unsplit_bytes / bytes) return 1;
  return static_cast<int>(
      std::bit_floor<unsigned>(std::clamp(plan.blocks / model.shape.heads, 1, most_splits)));
}

}  // namespace indwell::llm::resident
