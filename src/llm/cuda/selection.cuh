// Draws from logits that are spread over the blocks, as a sort of them all would, but without one.
//
// Each token has a key, by which it would be sorted, and an integer mass. The blocks add up a histogram of
// the keys' first bits, and then of the next bits within the bin where a running sum passes its target, until
// that bin has one token. Every block follows the same steps, and integer sums do not depend on their order.
#pragma once

#include "llm/cuda/block.cuh"

namespace indwell::llm::resident {

/// One draw. All workers make the same calls, and get the same results.
class Selection {
 public:
  /// The workers synchronise between this and `choose`.
  __device__ Selection(const Decode& job, Place place)
      : job_(job),
        place_(place),
        sorted_(job.sampling.top_k > 0 || job.sampling.top_p < 1),
        first_(2 * place.board().shares[classifier].first),
        count_(min(2 * place.board().shares[classifier].count, job.model.shape.vocabulary - first_)) {
#pragma unroll
    for (int first = 0; first < 3 * bins; first += 2 * worker_threads)
      reinterpret_cast<uint2*>(local_bins() + first)[place.thread] = {};
  }

  [[nodiscard]] __device__ int rounds() const { return rounds_; }

  __device__ Token choose(Summary all, float draw) {
    const Sampling& sampling = job_.sampling;
    top_ = gpu::value_of(all.top);
    key_scale_ = 0x1p32F / fminf(top_ - gpu::value_of(all.bottom), reach * sampling.temperature);
    const Histogram whole = tally_all();

    // `cut` looks for the last token that top-k keeps, and then top-p. `pick` need not wait for that: what
    // top-p keeps is just over its target, so the two mostly end in the same round.
    const Search fresh{.bin = {}, .histogram = whole};
    Search cut = fresh, pick = fresh;
    bool by_count = sampling.top_k > 0, cutting = sorted_;
    Tally kept = mass_of(whole.total);
    Tally cut_target =
        by_count ? min(sampling.top_k, job_.model.shape.vocabulary) - 1 : part(sampling.top_p, kept);
#pragma unroll 1
    while (true) {
      if (cutting) {
        narrow(cut, cut_target, by_count);
        cutting = !is_single(cut.bin);
        kept = cutting ? cut_target + 1 : mass_through(cut.bin);
      }
      if (by_count && !cutting) {
        by_count = false;
        cutting = sampling.top_p < 1;
        cut = fresh;
        cut_target = part(sampling.top_p, kept);
        continue;
      }
      if (!by_count) {
        const Tally target = part(draw, kept);
        if (target >= mass_through(pick.bin)) pick = fresh;
        if (!is_single(pick.bin)) narrow(pick, target, false);
        if (!cutting && is_single(pick.bin))
          return pick.bin.token != 0 ? pick.bin.token - 1 : announce(pick.bin);
      }
      tally(cut, cutting, pick, !by_count && !is_single(pick.bin));
    }
  }

 private:
  using Key = unsigned long long;

  /// This many temperatures below the top logit, a mass is zero.
  static constexpr float reach = 30;
  /// About how long the blocks take to add to the first histogram.
  static constexpr unsigned adding_cycles = 1500;

  /// The keys that start with `prefix`, which has `depth` bits.
  struct alignas(16) Bin {
    Key prefix = 0;
    Tally before = 0, total = 0;
    int depth = 0;
    unsigned token = 0;  ///< one of its tokens plus 1, if any is known

    [[nodiscard]] __device__ bool holds(Key key) const { return key >> 1 >> (63 - depth) == prefix; }
    [[nodiscard]] __device__ unsigned next_bits(Key key) const { return key << depth >> (64 - bin_bits); }
  };

  /// As a thread sees it: the running sums around its own two bins.
  struct Histogram {
    Tally before, between, through, total;
    uint2 tokens;
  };
  static_assert(bins == 2 * worker_threads);

  struct Search {
    Bin bin;
    Histogram histogram;  ///< of the bin's next bits
  };

  struct Scratch {
    Tally warp_totals[2][2][worker_warps];
    Bin found[2];
    unsigned token;
  };
  [[nodiscard]] __device__ Scratch& scratch() const {
    return *reinterpret_cast<Scratch*>(place_.board().query);
  }
  static_assert(sizeof(Scratch) <= sizeof(Board::query));

  /// Counts, then the low and the high halves of masses: shared memory has no quick 64-bit addition.
  [[nodiscard]] __device__ unsigned* local_bins() const {
    return (place_.start + job_.plan.local_bins).pointer<unsigned>();
  }

  [[nodiscard]] __device__ int count_bits() const { return job_.plan.token_bits; }
  /// The likeliest token's mass is 2 to twice this power.
  [[nodiscard]] __device__ int half_mass_bits() const { return min(32 - count_bits(), 20); }
  [[nodiscard]] __device__ Tally mass_of(Tally tally) const { return tally >> count_bits(); }
  [[nodiscard]] __device__ Tally mass_through(const Bin& bin) const {
    return mass_of(bin.before + bin.total);
  }
  [[nodiscard]] __device__ unsigned count_of(Tally tally) const {
    return static_cast<unsigned>(tally) & ((1U << count_bits()) - 1);
  }
  [[nodiscard]] __device__ bool is_single(const Bin& bin) const { return count_of(bin.total) == 1; }

  __device__ static Tally part(float fraction, Tally mass) {
    return static_cast<Tally>(static_cast<double>(fraction) * static_cast<double>(mass));
  }

  [[nodiscard]] __device__ float below_top(int index) const {
    return top_ - place_.unnormed(job_.plan).pointer()[index];
  }

  [[nodiscard]] __device__ Key key(int index) const {
    const unsigned id = static_cast<unsigned>(first_ + index) << (32 - count_bits());
    return Key{sorted_ ? __float2uint_rz(below_top(index) * key_scale_) : id} << 32 | id;
  }

  [[nodiscard]] __device__ Tally mass(int index) const {
    return __float2ull_rn(__expf(-below_top(index) / job_.sampling.temperature) *
                          __int_as_float((127 + 2 * half_mass_bits()) << 23));
  }

  /// The histogram of all keys' first bits. Many tokens may share a bin, so each block adds up its own first.
  __device__ Histogram tally_all() {
    unsigned* local = local_bins();
    const int half = half_mass_bits();
#pragma unroll 1
    for (int index = place_.thread; index < count_; index += worker_threads) {
      const Tally its_mass = mass(index);
      unsigned* its_bin = local + Bin().next_bits(key(index));
      atomicAdd(its_bin, 1);
      atomicAdd(its_bin + bins, static_cast<unsigned>(its_mass) & ((1U << half) - 1));
      atomicAdd(its_bin + 2 * bins, static_cast<unsigned>(its_mass >> half));
    }
    Tally* global = job_.mail.draws[rounds_++].cut;
    Workers::sync();
#pragma unroll
    for (int bin = place_.thread, turn = 0; turn < 2; ++turn, bin += worker_threads) {
      const Tally sum =
          (local[bins + bin] + (Tally{local[2 * bins + bin]} << half)) << count_bits() | local[bin];
      if (sum != 0) gpu::add_to_counter(global + bin, sum);
    }
    gpu::hold_back(adding_cycles);
    Histogram histogram[1];
    collect(job_.model.shape.vocabulary, histogram,
            [&](ulonglong2(&pairs)[1]) { pairs[0] = gpu::read_counters(global + 2 * place_.thread); });
    return histogram[0];
  }

  /// Fills in the histograms of the searches that go on.
  __device__ void tally(Search& cut, bool cutting, Search& pick, bool picking) {
    DrawMail& mail = job_.mail.draws[rounds_++];
#pragma unroll 1
    for (int index = place_.thread; index < count_; index += worker_threads) {
      const Key its_key = key(index);
      const Tally its_tally = mass(index) << count_bits() | 1;
      if (cutting && cut.bin.holds(its_key))
        gpu::add_to_counter(mail.cut + cut.bin.next_bits(its_key), its_tally);
      if (picking && pick.bin.holds(its_key)) {
        gpu::write_word(mail.tokens + pick.bin.next_bits(its_key), first_ + index + 1);
        gpu::add_to_counter(mail.pick + pick.bin.next_bits(its_key), its_tally);
      }
    }
    Histogram histograms[2];
    gpu::Words<2> tokens;
    const int mine = 2 * place_.thread;
    collect((cutting ? count_of(cut.bin.total) : 0) + (picking ? count_of(pick.bin.total) : 0), histograms,
            [&](ulonglong2(&pairs)[2]) {
              pairs[0] = gpu::read_counters(mail.cut + mine);
              const ulonglong2 pair = gpu::read_counters(mail.pick + mine);
              tokens = gpu::Words<2>(mail.tokens + mine);
              pairs[1] = {tokens.bits[0] == 0 ? 0 : pair.x, tokens.bits[1] == 0 ? 0 : pair.y};
            });
    cut.histogram = histograms[0];
    if (!picking) return;
    pick.histogram = histograms[1];
    pick.histogram.tokens = {tokens.bits[0], tokens.bits[1]};
  }

  /// Reads histograms until they are whole, which is when their counts add up.
  template <int Count, class Read>
  __device__ void collect(unsigned count, Histogram (&histograms)[Count], Read read) {
    ulonglong2 pairs[Count];
    Tally through[Count], of_warps[Count];
    gpu::poll([&] {
      read(pairs);
      auto& totals = scratch().warp_totals[++turn_ % 2];
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        through[i] = gpu::add_lanes(pairs[i].x + pairs[i].y);
        if (place_.lane() == 0) totals[i][place_.warp()] = through[i];
      }
      Workers::sync();
      unsigned counted = 0;
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        of_warps[i] = place_.lane() < worker_warps ? totals[i][place_.lane()] : 0;
        counted += count_of(of_warps[i]);
      }
      return gpu::add_lanes(counted) == count;
    });
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const Tally sum = gpu::add_lanes(place_.lane() < place_.warp() ? of_warps[i] : 0) +
                        gpu::running_sum(pairs[i].x + pairs[i].y);
      histograms[i] = {sum - pairs[i].y - pairs[i].x,
                       sum - pairs[i].y,
                       sum,
                       Count == 1 ? gpu::add_lanes(of_warps[i]) : 0,
                       {}};
    }
  }

  /// Goes on to the part of the bin in which the running count or mass passes `target`.
  __device__ void narrow(Search& search, Tally target, bool by_count) {
    const auto& [bin, histogram] = search;
    const auto passes = [&, start = bin.before](Tally sum) {
      return (by_count ? count_of(start + sum) : mass_of(start + sum)) > target;
    };
    Bin& found = scratch().found[++turn_ % 2];
    if (!passes(histogram.before) && passes(histogram.through)) {
      const bool first = passes(histogram.between);
      const Tally before = first ? histogram.before : histogram.between;
      found = {.prefix = bin.prefix << bin_bits | (2 * place_.thread + (first ? 0 : 1)),
               .before = bin.before + before,
               .total = (first ? histogram.between : histogram.through) - before,
               .depth = bin.depth + bin_bits,
               .token = first ? histogram.tokens.x : histogram.tokens.y};
    }
    Workers::sync();
    search.bin = found;
  }

  /// The block that has the bin's one token tells the others.
  [[nodiscard]] __device__ Token announce(const Bin& bin) const {
    unsigned* word = job_.mail.draws[0].tokens;
#pragma unroll 1
    for (int index = place_.thread; index < count_; index += worker_threads) {
      if (bin.holds(key(index))) gpu::write_word(word, first_ + index + 1);
    }
    if (place_.thread == worker_threads - 1)
      gpu::poll([&] { return (scratch().token = gpu::Words<1>(word).bits[0]) != 0; });
    Workers::sync();
    return static_cast<Token>(scratch().token) - 1;
  }

  const Decode& job_;
  Place place_;
  bool sorted_;
  int first_, count_;  ///< the block's tokens
  float top_ = 0, key_scale_ = 0;
  int rounds_ = 0;
  unsigned turn_ = 0;  ///< alternates scratch space, so that one barrier serves each use
};

}  // namespace indwell::llm::resident
