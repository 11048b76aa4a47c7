// SentencePiece's byte-pair encoding, with bytes for the characters that have no token.
#pragma once

#include <bitset>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "indwell/language_model.hpp"

namespace indwell::llm {

struct Piece {
  /// A space is a space, and a lone byte is spelled as `<0x0A>`.
  std::string text;
  /// Of two merges, that which makes the piece with the higher score comes first.
  float score = 0;
};

class Tokenizer {
 public:
  static constexpr Token unknown_token = 0, begin_token = 1, end_token = 2, first_byte_token = 3;

  /// `pieces` are in the order of their ids.
  explicit Tokenizer(std::vector<Piece> pieces);
  /// Moves, and does not copy, as `ids_` points into `pieces_`.
  Tokenizer(Tokenizer&&) = default;
  Tokenizer& operator=(Tokenizer&&) = default;

  [[nodiscard]] int size() const { return static_cast<int>(pieces_.size()); }
  /// In bytes, and at least 1.
  [[nodiscard]] std::size_t longest_piece() const { return longest_piece_; }

  [[nodiscard]] std::vector<Token> encode(std::string_view text, bool begin) const;
  /// Leaves out the begin and end tokens, and puts U+FFFD for bytes that form no character.
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;
  /// What `token` stands for after `previous`, which may be a part of a character.
  [[nodiscard]] std::string_view bytes(Token token, Token previous) const;

 private:
  class Word;

  static std::size_t pair_index(char first, char second) {
    return 256 * static_cast<unsigned char>(first) + static_cast<unsigned char>(second);
  }

  std::vector<Piece> pieces_;
  std::vector<bool> is_byte_;
  /// Those that text can spell: neither bytes nor the three special tokens.
  std::unordered_map<std::string_view, Token> ids_;
  /// The pairs of bytes that stand side by side in some piece. No merge crosses any other pair.
  std::bitset<1 << 16> joinable_;
  std::size_t longest_piece_ = 1;
};

/// The text of tokens as they come, in whole characters that are fit to print.
class GeneratedText {
 public:
  explicit GeneratedText(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  /// The characters that `token` completes.
  std::string add(Token token);

 private:
  const Tokenizer* tokenizer_;
  Token previous_ = Tokenizer::unknown_token;
  std::string unfinished_;
};

}  // namespace indwell::llm
