#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace indwell::io {

/// Numbers words in the order in which they first come. Holds only their hashes: `word_at(number)` gives the
/// words.
class WordIndex {
 public:
  static constexpr std::uint32_t absent = UINT32_MAX;

  /// The word's number. A new word gets the next one if `may_add`, and is otherwise `absent`.
  template <class WordAt>
  std::uint32_t find(std::string_view word, bool may_add, WordAt word_at) {
    if (2 * std::size_t{size_} >= slots_.size()) grow();
    const auto hash = static_cast<std::uint32_t>(std::hash<std::string_view>()(word));
    for (std::size_t at = hash;; ++at) {
      Slot& slot = slots_[at & (slots_.size() - 1)];
      if (slot.number == absent) {
        if (may_add) slot = {hash, size_++};
        return slot.number;
      }
      if (slot.hash == hash && word_at(slot.number) == word) return slot.number;
    }
  }

 private:
  struct Slot {
    std::uint32_t hash = 0, number = absent;
  };

  void grow() {
    std::vector<Slot> larger(slots_.empty() ? 16 : 2 * slots_.size());
    for (const Slot& slot : slots_) {
      if (slot.number == absent) continue;
      std::size_t at = slot.hash;
      while (larger[at & (larger.size() - 1)].number != absent) ++at;
      larger[at & (larger.size() - 1)] = slot;
    }
    slots_ = std::move(larger);
  }

  std::vector<Slot> slots_;
  std::uint32_t size_ = 0;
};

}  // namespace indwell::io
