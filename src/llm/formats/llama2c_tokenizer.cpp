// tokenizer.bin: the longest piece's length, then each piece's score, length and bytes. It has no count.
#include <fmt/format.h>

#include <cmath>

#include "indwell/error.hpp"
#include "llm/formats/content.hpp"
#include "llm/formats/llama2c.hpp"

namespace indwell::llm {
namespace {

constexpr std::size_t file_header_bytes = 4, piece_header_bytes = 8;
constexpr std::uint32_t most_piece_bytes = 1 << 12;
constexpr std::size_t most_file_bytes = 64 << 20;

[[noreturn]] void refuse(io::InputFile& file) {
  refuse_content(file, "a llama2.c tokenizer",
                 "use the model's tokenizer.bin, which llama2.c's tokenizer.py makes from tokenizer.model");
}

}  // namespace

std::vector<Piece> read_llama2c_pieces(io::InputFile& file) {
  const auto longest = value_at<std::uint32_t>(file.peek(file_header_bytes), 0);
  if (longest == 0 || longest > most_piece_bytes) refuse(file);
  std::string_view rest = file.peek(most_file_bytes).substr(file_header_bytes);

  std::vector<Piece> pieces;
  do {
    const auto score = value_at<float>(rest, 0);
    const auto length = value_at<std::uint32_t>(rest, sizeof(score));
    if (length > most_piece_bytes || std::isnan(score) || pieces.size() == most_vocabulary) refuse(file);
    if (rest.size() < piece_header_bytes + length) {
      throw InputError(
          fmt::format("the tokenizer {} is truncated: it ends inside token {}; download it again",
                      file.name(), pieces.size()));
    }
    pieces.push_back({std::string(rest.substr(piece_header_bytes, length)), score});
    rest.remove_prefix(piece_header_bytes + length);
  } while (!rest.empty());
  return pieces;
}

}  // namespace indwell::llm
