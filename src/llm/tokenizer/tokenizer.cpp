#include "llm/tokenizer/tokenizer.hpp"

#include <utf8.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <queue>

namespace indwell::llm {
namespace {

constexpr std::size_t longest_character = 4;

bool continues_a_character(char byte) { return (byte & 0xC0) == 0x80; }

/// The byte that a piece such as `<0x0A>` spells.
std::optional<char> spelled_byte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return static_cast<char>(byte);
}

bool is_unprintable(char byte) {
  return (byte >= '\0' && byte < '\t') || (byte > '\r' && byte < ' ') || byte == '\x7F';
}

}  // namespace

/// Neighbouring characters that may merge, as a linked list with a heap of the merges on offer.
class Tokenizer::Word {
 public:
  explicit Word(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// `character` follows the last one in memory.
  void add(std::string_view character, Token token) {
    symbols_.push_back({character, token, std::ssize(symbols_) - 1, std::ssize(symbols_) + 1});
  }

  /// Merges all that can be, appends the tokens, and starts anew.
  void finish(std::vector<Token>& tokens) {
    const std::ptrdiff_t end = std::ssize(symbols_);
    for (std::ptrdiff_t left = 0; left < end; ++left) offer(left);
    while (!merges_.empty()) {
      const Merge merge = merges_.top();
      merges_.pop();
      if (joined(merge.left).size() != tokenizer_.pieces_[merge.token].text.size()) continue;  // overtaken
      Symbol& left = symbols_[merge.left];
      Symbol& right = symbols_[left.next];
      left = {joined(merge.left), merge.token, left.previous, right.next};
      right.next = end;
      if (left.next < end) symbols_[left.next].previous = merge.left;
      if (left.previous >= 0) offer(left.previous);
      offer(merge.left);
    }
    for (std::ptrdiff_t at = 0; at < end; at = symbols_[at].next) tokens.push_back(symbols_[at].token);
    symbols_.clear();
  }

 private:
  struct Symbol {
    std::string_view text;
    Token token;
    std::ptrdiff_t previous, next;
  };
  struct Merge {
    float score;
    Token token;
    std::ptrdiff_t left;

    /// The best score comes first, and then the leftmost.
    bool operator<(const Merge& other) const {
      return score != other.score ? score < other.score : left > other.left;
    }
  };

  /// The text of a symbol and the next; empty if it is the last, or has been merged away.
  [[nodiscard]] std::string_view joined(std::ptrdiff_t left) const {
    const Symbol& symbol = symbols_[left];
    if (symbol.next == std::ssize(symbols_)) return {};
    return {symbol.text.begin(), symbols_[symbol.next].text.end()};
  }

  void offer(std::ptrdiff_t left) {
    const auto found = tokenizer_.ids_.find(joined(left));
    if (found != tokenizer_.ids_.end()) {
      merges_.push({tokenizer_.pieces_[found->second].score, found->second, left});
    }
  }

  const Tokenizer& tokenizer_;
  std::vector<Symbol> symbols_;
  std::priority_queue<Merge> merges_;
};

Tokenizer::Tokenizer(std::vector<Piece> pieces) : pieces_(std::move(pieces)), is_byte_(pieces_.size()) {
  ids_.reserve(pieces_.size());
  for (Token token = first_byte_token; token < size(); ++token) {
    std::string& text = pieces_[token].text;
    if (const std::optional<char> byte = spelled_byte(text)) {
      text = *byte;
      is_byte_[token] = true;
    } else if (!text.empty()) {
      ids_[text] = token;
      longest_piece_ = std::max(longest_piece_, text.size());
      for (std::size_t i = 1; i < text.size(); ++i) joinable_.set(pair_index(text[i - 1], text[i]));
    }
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text, bool begin) const {
  std::vector<Token> tokens;
  if (begin) tokens.push_back(begin_token);
  if (text.empty()) return tokens;
  const std::string spaced = std::string(" ").append(text);
  Word word(*this);
  for (std::size_t start = 0, end = 1; start < spaced.size(); start = end++) {
    while (start > 0 && end - start < longest_character && continues_a_character(spaced[end])) ++end;
    const std::string_view character = std::string_view(spaced).substr(start, end - start);
    if (const auto found = ids_.find(character); found != ids_.end()) {
      word.add(character, found->second);
      if (!joinable_[pair_index(character.back(), spaced[end])]) word.finish(tokens);
      continue;
    }
    word.finish(tokens);
    for (const char byte : character) {
      const Token token = first_byte_token + static_cast<unsigned char>(byte);
      tokens.push_back(token < size() ? token : unknown_token);
    }
  }
  word.finish(tokens);
  return tokens;
}

std::string_view Tokenizer::bytes(Token token, Token previous) const {
  const std::string_view text = pieces_[token].text;
  return text.substr(previous == begin_token && !is_byte_[token] && text.starts_with(' ') ? 1 : 0);
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  Token previous = unknown_token;
  for (const Token token : tokens) {
    if (token != begin_token && token != end_token) text += bytes(token, previous);
    previous = token;
  }
  return utf8::replace_invalid(text);
}

std::string GeneratedText::add(Token token) {
  const std::string_view bytes = tokenizer_->bytes(token, previous_);
  previous_ = token;
  if (bytes.size() == 1 && is_unprintable(bytes[0])) {
    unfinished_.clear();
    return {};
  }
  std::string text;
  std::string_view rest = unfinished_.append(bytes);
  while (true) {
    const std::string_view valid = rest.substr(0, utf8::find_invalid(rest));
    text += valid;
    rest.remove_prefix(valid.size());
    if (rest.empty() ||
        (rest.size() < longest_character && std::ranges::all_of(rest.substr(1), continues_a_character))) {
      break;
    }
    rest.remove_prefix(1);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

}  // namespace indwell::llm
