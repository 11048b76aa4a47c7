#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cstdlib>

#include "indwell/error.hpp"
#include "llm/cuda/decode.hpp"

namespace indwell::llm::resident {
namespace {

int tune(const char* name, int usual) {
  const char* text = std::getenv(name);
  return text == nullptr ? usual : std::atoi(text);
}

/// A block with less of the model than this only makes the others wait.
constexpr double least_block_bytes = 32 << 10;

int tasks_of(const Model& model, int stage) { return model.stages[stage].count / task_rows(stage); }
int task_bytes(const Model& model, int stage) { return task_rows(stage) * model.stages[stage].row_bytes; }

/// The floats of a stage's input, with its padding.
int input_floats(const Model& model, int stage) {
  return 4 * round_up(model.stages[stage].units, stride_units(task_rows(stage)));
}

/// Gives the ring the rest of shared memory, if that holds two tasks of every stage.
void add_ring(Plan& plan, const Model& model, int free_bytes) {
  int largest = 0;
  for (int stage = 0; stage < stage_count; ++stage) largest = std::max(largest, task_bytes(model, stage));
  const auto slot_bytes = [&](int slots) { return free_bytes / slots / 128 * 128; };
  int slots = tune("T_SLOTS", 8);
  while (slots >= 2 && slot_bytes(slots) < largest) slots /= 2;
  if (slots < 2) return;
  plan.slots = slots;
  plan.slot_floats = slot_bytes(slots) / 4;
  plan.shared_bytes += slots * slot_bytes(slots);
  plan.window = std::min(tune("T_WINDOW", 2), slots);
  for (int stage = 0; stage < stage_count; ++stage) {
    const int tasks = std::min(slot_bytes(slots) / task_bytes(model, stage), 64);
    plan.chunkings[stage] = {tasks, ceil_div(1U << 31, static_cast<unsigned>(tasks))};
  }
}

}  // namespace

Plan plan_for(const Model& model, gpu::Limits limits) {
  Plan plan;
  plan.blocks =
      static_cast<int>(std::clamp<double>(model.token_bytes() / least_block_bytes, 1, tune("T_BLOCKS", 128)));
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
  const int free_bytes =
      std::min(limits.shared_bytes, tune("T_SHARED", 1000) << 10) - static_bytes - plan.shared_bytes;
  if (free_bytes < 0) {
    throw Error(
        fmt::format("this model's vectors take {} KB of shared memory, and this GPU has {} KB; use the CPU",
                    ceil_div(plan.shared_bytes + static_bytes, 1 << 10), limits.shared_bytes >> 10));
  }
  if (limits.hopper) add_ring(plan, model, free_bytes);
  plan.cached_fraction =
      static_cast<float>(std::clamp(tune("T_CACHED", 20) * 1e6 / model.token_bytes(), 1e-3, 1.0));
  plan.piece = tune("T_PIECE", 4) << 10;
  plan.paces[0] = tune("T_PACE", 60);
  plan.paces[1] = tune("T_FAST", 0);
  plan.slack = tune("T_AHEAD", 4);
  for (int hop = 0; hop < 8; ++hop)
    plan.delays[hop] = tune(fmt::format("T_D{}", hop).c_str(),
                            hop == 0 || hop == 3 || hop == 6 || hop == 5 || hop == 2 ? 300 : 0);
  return plan;
}

int splits_at(int position, const Model& model, const Plan& plan) {
  // Joining splits takes another trip between blocks.
  const int bytes = 2 * model.padded_head * value_bytes(model.cache_type);
  if (position < tune("T_SPAN", 64) * 1024 / bytes) return 1;
  return static_cast<int>(std::bit_floor<unsigned>(
      std::clamp(plan.blocks / model.shape.heads, 1, tune("T_SPLITS", most_splits))));
}

std::size_t lay_out_mail(const Model& model, const Plan& plan, std::byte* memory, Mail& mail) {
  std::size_t size = 0;
  const auto take = [&]<class Word>(Word*& words, int count) {
    if (memory != nullptr) words = reinterpret_cast<Word*>(memory + size);
    size += round_up<std::size_t>(count * sizeof(Word), 128);
  };
  take(mail.blends, model.shape.heads);
  for (int stage = 0; stage < classifier; ++stage) take(mail.results[stage], model.stages[stage].count);
  take(mail.attended, 4 * model.stages[output].units);
  take(mail.summaries, 4 * plan.blocks);
  take(mail.draws, most_draw_rounds);
  return size;
}

}  // namespace indwell::llm::resident
