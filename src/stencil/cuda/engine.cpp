// Turns a leg into passes, all queued before the host looks at any of them.
#include "stencil/engine.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "core/cuda/host_page.hpp"
#include "stencil/cuda/grids.hpp"
#include "stencil/cuda/pass.hpp"

namespace indwell::stepping {
namespace {

template <class Value>
class GpuEngine final : public Engine<Value> {
 public:
  GpuEngine(const Extents& shape, Device device, void* stream) : shape_(shape), scope_(device, stream) {}

  Grid<Value> allocate() override {
    Grid<Value> grid{.shape = shape_, .device = scope_.device()};
    grid.data = scope_.allocate<Value>(grid.size());
    return grid;
  }

  void copy(Grid<const Value> from, Grid<Value> to) override { copy_grid(scope_, from, to); }

  bool all_finite(const Value* grid) override {
    return gpu::all_finite(scope_, grid, shape_[0] * shape_[1] * shape_[2]);
  }

  void wait() override { scope_.wait(); }

  Outcome<Value> advance(const Leg<Value>& leg) override {
    std::optional<Tiling> tiling;
    if (leg.steps > 1) {
      tiling = tiling_for({shape_, leg.boundaries, sizeof(Value), leg.source != nullptr, scope_.limits()});
    }
    const std::vector<int> depths = depths_of(leg, tiling ? levels : 1);
    const std::size_t passes = depths.size();
    const bool to_first = leg.from == leg.spare || (leg.from != leg.to && passes % 2 == 1);
    const auto result_of = [&](std::size_t pass) { return to_first == (pass % 2 == 0) ? leg.to : leg.spare; };

    // The last step's change, then a word of movement for the start and one for each pass.
    constexpr std::size_t change_words = sizeof(Value) / sizeof(unsigned);
    std::vector<unsigned> words;
    gpu::Memory memory;
    unsigned* on_card = nullptr;
    if (leg.tolerance) {
      words.resize(change_words + 1 + passes);
      words[change_words] = all_moved;
      memory = scope_.keep(words.size() * sizeof(unsigned), "use a smaller grid, or the CPU");
      on_card = reinterpret_cast<unsigned*>(memory.get());
      scope_.copy(words.data(), on_card, words.size());
    }
    std::optional<gpu::HostPage> page;
    int* overflowed = leg.check_finite ? static_cast<int*>(page.emplace(scope_).data()) : nullptr;

    Pass<Value> pass{leg.from, nullptr, leg.source, shape_, leg.weights, leg.boundaries};
    pass.watch.tolerance = leg.tolerance.value_or(0);
    for (std::size_t index = 0; index < passes; ++index, pass.from = pass.to) {
      pass.to = result_of(index);
      pass.steps = depths[index];
      pass.aligned = rows_are_aligned(pass);
      if (leg.tolerance) pass.watch.moved = on_card + change_words + 1 + index;
      if (index + 1 == passes) {
        pass.watch.change = reinterpret_cast<Value*>(on_card);
        pass.watch.overflowed = overflowed;
      }
      pass.steps > 1 ? launch_sweep(scope_, pass, *tiling) : launch_step(scope_, pass);
    }

    Outcome<Value> outcome{.grid = pass.to, .steps = leg.steps};
    if (leg.tolerance) {
      words = scope_.download(on_card, words.size());
      std::memcpy(&outcome.change, words.data(), sizeof(Value));
      std::int64_t done = 0;
      for (std::size_t index = 0; index + 1 < passes; done += depths[index++]) {
        const unsigned moved = words[change_words + 1 + index];
        if (moved == all_moved) continue;
        // This pass went too far. The later ones did nothing, so its input is whole.
        Leg<Value> rest = leg;
        if (index > 0) rest.from = result_of(index - 1);
        rest.steps = std::countr_one(moved) + 1;
        outcome = advance(rest);
        outcome.steps += done;
        return outcome;
      }
    }
    if (overflowed != nullptr) {
      scope_.wait();
      outcome.finite = *overflowed == 0;
    }
    return outcome;
  }

 private:
  /// The steps in each pass. Only a single step can clear a `zero` face, or measure the change.
  static std::vector<int> depths_of(const Leg<Value>& leg, int most) {
    std::vector<int> depths;
    std::int64_t left = leg.steps - (leg.tolerance ? 1 : 0);
    if (left > 0 && std::ranges::count(leg.boundaries, Boundary::zero) > 0) left -= depths.emplace_back(1);
    while (left > 0) left -= depths.emplace_back(std::min<std::int64_t>(left, most));
    if (leg.tolerance) depths.push_back(1);
    return depths;
  }

  static bool rows_are_aligned(const Pass<Value>& pass) {
    const auto bits = [](const Value* grid) { return reinterpret_cast<std::uintptr_t>(grid); };
    return (bits(pass.from) | bits(pass.to) | bits(pass.source) | pass.shape[2] * sizeof(Value)) % 16 == 0;
  }

  Extents shape_;
  gpu::Scope scope_;
};

}  // namespace

template <class Value>
std::unique_ptr<Engine<Value>> gpu_engine(const Extents& shape, Device device, void* stream) {
  return std::make_unique<GpuEngine<Value>>(shape, device, stream);
}

template std::unique_ptr<Engine<float>> gpu_engine(const Extents&, Device, void*);
template std::unique_ptr<Engine<double>> gpu_engine(const Extents&, Device, void*);

bool gpu_has_room(Device device, std::int64_t bytes) {
  return static_cast<std::size_t>(bytes) <= gpu::Scope(device, nullptr).free_bytes();
}

}  // namespace indwell::stepping
