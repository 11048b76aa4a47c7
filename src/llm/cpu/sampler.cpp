#include "llm/cpu/sampler.hpp"

#include <algorithm>
#include <cfloat>
#include <numbers>
#include <numeric>

#include "llm/engine.hpp"

namespace indwell::llm::cpu {
namespace {

/// A logit this many temperatures under the top one has a mass that rounds to nothing.
constexpr double weightless = 21.5;

float positive_float(double value) { return static_cast<float>(std::clamp<double>(value, FLT_MIN, FLT_MAX)); }

std::int64_t share_of(std::int64_t mass, float share) {
  return static_cast<std::int64_t>(static_cast<double>(mass) * share);
}

/// The first index at which `sum`, plus the masses through it, passes `mark`. Adds those before it to `sum`.
template <class Mass>
int cross(std::int64_t& sum, std::int64_t mark, Mass mass) {
  int index = 0;
  for (; sum + mass(index) <= mark; ++index) sum += mass(index);
  return index;
}

}  // namespace

Sampler::Sampler(const Sampling& sampling, int vocabulary, Workers& workers)
    : sampling_(sampling),
      vocabulary_(vocabulary),
      workers_(workers),
      draws_{sampling.seed},
      pieces_(std::clamp(vocabulary / 2048, 1, workers.size())) {
  if (sampling.temperature == 0) return;
  histograms_.resize(pieces_.size());
  masses_.resize(round_up(vocabulary, 64));
  bins_.resize(masses_.size(), Weighing::bins);
  listed_.resize(vocabulary);
}

Token Sampler::pick(const float* logits) {
  const FlushDenormals flush;  // as the workers do, so that all agree on which logits are equal
  logits_ = logits;
  const auto [least, most, finite] = survey();
  if (!finite) return Step::not_finite;
  if (sampling_.temperature == 0) return first_with(most);

  const double temperature = sampling_.temperature;
  Weighing weighing{.most = most, .bin_scale = positive_float(Weighing::bins / (double{most} - least))};
  if (sampling_.top_k > 0 && sampling_.top_k < vocabulary_) {
    weigh(weighing);  // With no halvings, masses count tokens.
    const auto each = static_cast<std::int64_t>(Weighing::top_mass);
    weighing.last_token = cross_by_logit((sampling_.top_k - 1) * each).token;
    weighing.last_logit = logits[weighing.last_token];
  }
  const double range = double{most} - std::max(least, weighing.last_logit);
  weighing.halvings = positive_float(std::numbers::log2e / temperature);
  weighing.bin_scale = positive_float(Weighing::bins / std::min(range, weightless * temperature));
  std::int64_t mass = weigh(weighing);
  if (sampling_.top_p < 1) mass = cross_by_logit(share_of(mass, sampling_.top_p)).sum;
  const std::int64_t mark = share_of(mass, draws_.next());
  return sampling_.top_p < 1 || sampling_.top_k > 0 ? cross_by_logit(mark).token : cross_by_id(mark);
}

Token Sampler::start_of(int piece) const {
  return std::min(round_up(static_cast<int>(std::int64_t{vocabulary_} * piece / std::ssize(pieces_)), 64),
                  vocabulary_);
}

Extremes Sampler::survey() {
  workers_.for_each(static_cast<int>(pieces_.size()), [&](int piece, int /*member*/) {
    const Token first = start_of(piece);
    pieces_[piece] = {kernels_.extremes(logits_ + first, start_of(piece + 1) - first)};
  });
  Extremes all = pieces_[0];
  for (const Extremes& piece : pieces_) {
    all = {std::min(all.least, piece.least), std::max(all.most, piece.most), all.finite && piece.finite};
  }
  return all;
}

Token Sampler::first_with(float most) const {
  constexpr int run = 256;
  Token first =
      start_of(static_cast<int>(std::ranges::find(pieces_, most, &Extremes::most) - pieces_.begin()));
  while (kernels_.extremes(logits_ + first, std::min(run, vocabulary_ - first)).most != most) first += run;
  return static_cast<Token>(std::find(logits_ + first, logits_ + vocabulary_, most) - logits_);
}

std::int64_t Sampler::weigh(const Weighing& weighing) {
  workers_.for_each(static_cast<int>(pieces_.size()), [&](int piece, int /*member*/) {
    histograms_[piece] = {};
    kernels_.weigh(logits_, start_of(piece), start_of(piece + 1), weighing, masses_.data(), bins_.data(),
                   histograms_[piece].data());
  });
  Histogram& all = histograms_[0];
  for (const Histogram& other : std::span(histograms_).subspan(1)) {
    std::ranges::transform(all, other, all.begin(), std::plus());
  }
  return std::reduce(all.begin(), all.end());
}

Sampler::Crossing Sampler::cross_by_logit(std::int64_t mark) {
  constexpr std::size_t few = 16;
  constexpr int finer_bins = 64;
  std::int64_t sum = 0;
  const int bin = cross(sum, mark, [&](int index) { return histograms_[0][index]; });
  candidates_.resize(kernels_.list_bin(bins_.data(), static_cast<int>(bins_.size()), bin, listed_.data()));
  std::ranges::transform(std::span(listed_).first(candidates_.size()), candidates_.begin(),
                         [&](Token token) { return Candidate{logits_[token], masses_[token], token}; });

  while (candidates_.size() > few) {
    float least = INFINITY, most = -INFINITY;
    for (const Candidate& candidate : candidates_) {
      least = std::min(least, candidate.logit);
      most = std::max(most, candidate.logit);
    }
    if (least == most) break;  // and they are in the order of their ids
    const double scale = (finer_bins - 0.5) / (double{most} - least);
    const auto bin_of = [&](const Candidate& one) {
      return static_cast<int>((double{most} - one.logit) * scale);
    };
    std::int64_t totals[finer_bins] = {};
    for (const Candidate& candidate : candidates_) totals[bin_of(candidate)] += candidate.mass;
    const int finer = cross(sum, mark, [&](int index) { return totals[index]; });
    std::erase_if(candidates_, [&](const Candidate& candidate) { return bin_of(candidate) != finer; });
  }
  if (candidates_.size() <= few) {
    std::ranges::sort(candidates_, {}, [](const Candidate& one) { return std::pair(-one.logit, one.token); });
  }
  const Candidate& found = candidates_[cross(sum, mark, [&](int index) { return candidates_[index].mass; })];
  return {found.token, sum + found.mass};
}

Token Sampler::cross_by_id(std::int64_t mark) const {
  constexpr int run = 64;
  std::int64_t sum = 0;
  const auto run_mass = [&](int index) {
    const auto start = masses_.begin() + index * run;
    return std::accumulate(start, start + run, std::int64_t{0});
  };
  const Token first = run * cross(sum, mark, run_mass);
  return first + cross(sum, mark, [&](int index) { return masses_[first + index]; });
}

}  // namespace indwell::llm::cpu
