#include <fmt/compile.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/portable.hpp"
#include "core/threads.hpp"
#include "io/array/raw.hpp"

namespace indwell::io {
namespace {

constexpr std::int64_t piece_size = 1 << 15;

constexpr std::size_t widest_shortest = 24;

char* print_shortest(char* to, float value) {
  char digits[widest_shortest] = {};
  const char* end = fmt::format_to(digits, FMT_COMPILE("{}"), value);
  // Copying them all takes no branch on the length.
  std::memcpy(to, digits, sizeof digits);
  return to + (end - digits);
}

/// Prints the piece of the matrix that starts at its value number `first`.
std::string_view print_piece(MatrixView matrix, std::int64_t first, std::optional<int> decimals,
                             std::vector<char>& room) {
  const std::int64_t count = std::min(matrix.size() - first, piece_size);
  if (count <= 0) return {};
  // A sign, 39 digits, a point and a gap.
  const std::size_t widest = decimals ? 42 + *decimals : widest_shortest;
  room.resize(count * widest);
  char* end = room.data();
  std::int64_t left_in_row = matrix.cols - first % matrix.cols;
  for (std::int64_t i = first; i < first + count; ++i) {
    // NaN's sign means nothing, and differs between devices.
    const float value = std::isnan(matrix.data[i]) ? NAN : matrix.data[i];
    end = decimals ? std::to_chars(end, end + widest, value, std::chars_format::fixed, *decimals).ptr
                   : print_shortest(end, value);
    *end++ = --left_in_row == 0 ? '\n' : ' ';
    if (left_in_row == 0) left_in_row = matrix.cols;
  }
  return {room.data(), end};
}

}  // namespace

void write_raw(OutputFile& file, MatrixView matrix, std::optional<int> decimals, const RunOptions& run) {
  file.write(fmt::format("{} {}\n", matrix.rows, matrix.cols));
  const std::int64_t pieces = ceil_div(matrix.size(), piece_size);
  Team team(
      static_cast<int>(std::clamp<std::int64_t>(pieces, 1, std::min(allowed_threads(run.threads), 32))));
  std::vector<std::vector<char>> rooms(team.size());
  std::vector<std::string_view> texts(team.size());
  for (std::int64_t first = 0; first < pieces; first += team.size()) {
    team.for_each(team.size(), [&](int index, int /*member*/) {
      texts[index] = print_piece(matrix, (first + index) * piece_size, decimals, rooms[index]);
    });
    for (const std::string_view text : texts) file.write(text);
  }
}

}  // namespace indwell::io
