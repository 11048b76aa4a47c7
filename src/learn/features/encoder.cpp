#include "learn/features/encoder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/cancel.hpp"
#include "indwell/error.hpp"
#include "io/table/columns.hpp"
#include "learn/features/categories.hpp"
#include "learn/features/effects.hpp"
#include "learn/features/matching.hpp"

namespace indwell::features {
namespace {

std::vector<std::span<const float>> match_effects(std::span<const std::string> words,
                                                  const Effects& effects) {
  if (effects.empty()) return std::vector<std::span<const float>>(words.size());
  const std::vector<std::string> names = names_in(effects);
  std::vector<std::span<const float>> matched;
  for (const int category : match_categories(words, names)) {
    matched.emplace_back();
    if (category != unseen) matched.back() = effects.at(names[static_cast<std::size_t>(category)]);
  }
  return matched;
}

}  // namespace

Encoder::Encoder(const Preparation& preparation, const Table& table, const RunOptions& run)
    : width_(static_cast<std::size_t>(preparation.width())), table_(table), run_(run) {
  const std::vector<std::size_t> positions = match_features(preparation, Header(table));
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Feature& feature = preparation.features[i];
    const Column* column = &table.columns[positions[i]];
    if (const bool is_text = column->kind == ColumnKind::text;
        is_text != (feature.kind == ColumnKind::text)) {
      column = &converted_.emplace_back(is_text ? io::to_numbers(*column, feature.kind, {}, table.source)
                                                : io::to_words(*column));
    }
    sources_.push_back({&feature, column, match_categories(column->words, feature.categories),
                        match_effects(column->words, feature.effects)});
  }
}

Matrix Encoder::encode(std::span<const std::size_t> rows) const {
  Matrix inputs(std::ssize(rows), static_cast<std::int64_t>(width_));
  write(rows, inputs.data());
  return inputs;
}

Matrix Encoder::encode(const Rows& rows) const {
  Matrix inputs(static_cast<std::int64_t>(rows.size()), static_cast<std::int64_t>(width_));
  rows.for_blocks(1 << 13, [&](std::span<const std::size_t> block, std::size_t done) {
    write(block, inputs.data() + done * width_);
  });
  return inputs;
}

void Encoder::write(std::span<const std::size_t> rows, float* inputs) const {
  obey(run_.cancelled);
  // Few enough rows that their inputs stay in the cache from one feature to the next.
  constexpr std::size_t tile = 128;
  for (std::size_t first = 0; first < rows.size(); first += tile) {
    const auto some = rows.subspan(first, std::min(tile, rows.size() - first));
    float* corner = inputs + first * width_;
    std::fill_n(corner, some.size() * width_, 0.0F);
    for (const Source& source : sources_) {
      write_feature(source, some, corner);
      corner += source.feature->width();
    }
  }
}

void Encoder::write_feature(const Source& source, std::span<const std::size_t> rows, float* inputs) const {
  const Feature& feature = *source.feature;
  const bool is_text = feature.kind == ColumnKind::text;
  const Bounds bounds = feature.bounds.value_or(Bounds());
  const double origin = source.column->origin, center = feature.scaling.center,
               factor = 1 / feature.scaling.scale;
  for (const std::size_t row : rows) {
    if (const float value = source.column->values[row]; std::isnan(value)) {
      if (!is_text && !feature.fill) {
        throw InputError(
            fmt::format("row {} of {} has no value in column {}, and this model cannot fill it in; give one",
                        row + 1, table_.source, io::shown(source.column->name)));
      }
      if (!is_text) inputs[0] = static_cast<float>((feature.fill.value_or(0) - center) * factor);
      if (feature.marks_missing) inputs[feature.width() - 1] = 1;
    } else if (!is_text) {
      inputs[0] =
          static_cast<float>((std::clamp(origin + value, bounds.lowest, bounds.highest) - center) * factor);
    } else if (value != Column::unlisted) {
      const auto word = static_cast<std::size_t>(value);
      if (source.categories[word] != unseen) inputs[source.categories[word]] = 1;
      std::ranges::copy(source.effects[word], inputs + feature.categories.size());
    }
    inputs += width_;
  }
}

std::vector<std::string> Encoder::unseen_notes(const Rows& rows) const {
  std::vector<std::string> notes;
  for (const Source& source : sources_) {
    if (source.feature->kind != ColumnKind::text) continue;
    std::size_t count = 0;
    std::string example;
    rows.for_each([&](std::size_t row) {
      const float value = source.column->values[row];
      const auto word = static_cast<std::size_t>(value >= 0 ? value : 0);
      if (value >= 0 ? source.categories[word] != unseen || !source.effects[word].empty() : std::isnan(value))
        return;
      if (count++ == 0 && value >= 0) example = ", such as " + io::shown(source.column->words[word]);
    });
    if (count == 0) continue;
    notes.push_back(fmt::format("column {} has a category that the model does not know in {}{}",
                                io::shown(source.column->name), io::counted(count, "row"), example));
  }
  return notes;
}

}  // namespace indwell::features
