#include "llm/cuda/sequence.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstdlib>
#include <string_view>

namespace indwell::llm::resident {
namespace {

/// What a launch may read: some 50 ms on the slowest cards.
constexpr double most_launch_bytes = 12e9;
constexpr std::string_view shorten = "generate fewer tokens, or use the CPU";

/// Returns the size of the mail, and points `mail` into `memory` if there is any.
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

}  // namespace

Residence::Residence(const Weights& weights, const RunOptions& run)
    : device_(run.device),
      stream_(run.stream),
      model_(lay_out(weights)),
      plan_(plan_for(model_, scope().limits())),
      memory_(upload(scope(), weights, model_, run.cancelled)) {
  settings_.shape = weights.shape;
  settings_.rope_theta = weights.rope_theta;
}

std::shared_ptr<std::byte> Residence::turns(int positions) const {
  const std::scoped_lock lock(turns_mutex_);
  if (positions > turned_positions_) {
    const int count = std::min(2 * positions, model_.shape.context);
    const std::vector<Turn> table = rope_turns(settings_, count);
    const gpu::Scope card = scope();
    turns_ = card.keep(table.size() * sizeof(Turn), shorten);
    card.copy(table.data(), reinterpret_cast<Turn*>(turns_.get()), table.size());
    turned_positions_ = count;
  }
  return turns_;
}

Sequence::Sequence(const Residence& residence, std::span<const Token> prompt, int positions, Draws draws)
    : positions(positions), residence_(residence) {
  if (const char* setting = std::getenv("INDWELL_LLM_PLAN")) {
    const std::string_view text = setting;
    if (text.starts_with("batched")) least_batch_ = 1;
    if (text.starts_with("stepwise")) least_batch_ = INT_MAX;
    if (text.find(',') != std::string_view::npos)
      forced_splits_ = std::clamp(text.back() - '0', 1, most_splits);
  }

  const Model& model = job.model = residence.model();
  job.plan = residence.plan();
  job.prompt_size = static_cast<int>(prompt.size());
  job.cache.head_bytes =
      round_up<std::int64_t>(2 * positions * model.padded_head, page_values) * value_bytes(model.cache_type);
  const std::size_t cache_bytes = job.cache.head_bytes * model.shape.layers * model.shape.kv_heads;
  mail_bytes_ = lay_out_mail(model, job.plan, nullptr, job.mail);

  const gpu::Scope scope = residence.scope();
  memory_ = scope.keep(mail_bytes_ + cache_bytes + sizeof(Progress) + prompt.size_bytes(), shorten);
  turns_ = residence.turns(positions);
  lay_out_mail(model, job.plan, memory_.get(), job.mail);
  job.cache.pages = memory_.get() + mail_bytes_;
  job.cache.turns = reinterpret_cast<const Turn*>(turns_.get());
  job.progress = reinterpret_cast<Progress*>(job.cache.pages + cache_bytes);
  auto* tokens = reinterpret_cast<Token*>(job.progress + 1);
  job.prompt = tokens;

  scope.clear(job.cache.pages, cache_bytes);
  const Progress start{draws, 0, false};
  scope.copy(&start, job.progress, 1);
  scope.copy(prompt.data(), tokens, prompt.size());
}

int Sequence::launch(int first) {
  const int length = static_cast<int>(
      std::clamp<double>(most_launch_bytes / job.model.token_bytes(), 1, most_launch_tokens));
  const int boundary = round_up(first + 1, most_launch_tokens);
  job.first = first;
  job.end = std::min({first + length, boundary, positions});
  // Splits change only at boundaries, so a position's bits do not depend on where launches start.
  const int splits = forced_splits_ > 0 ? forced_splits_ : splits_at(boundary - 1, job.model, job.plan);
  job.split_shift = static_cast<int>(std::bit_width(static_cast<unsigned>(splits - 1)));
  const gpu::Scope scope = residence_.scope();
  scope.clear(memory_.get(), mail_bytes_);
  resident::launch(scope, job);
  return job.end;
}

}  // namespace indwell::llm::resident
