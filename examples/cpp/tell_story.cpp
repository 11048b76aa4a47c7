// Prints a story's likeliest start, and then streams a sampled one: tell_story CHECKPOINT TOKENIZER
#include <indwell/language_model.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("give a llama2.c checkpoint and its tokenizer");
  const indwell::LanguageModel model(argv[1], {.tokenizer = argv[2]});

  const std::string prompt = "Once upon a time";
  std::cout << prompt << model.generate(prompt, {.max_tokens = 20, .sampling = {.temperature = 0}}) << "\n\n";

  indwell::TokenStream story = model.stream(model.tokenize(prompt), {.sampling = {.top_k = 40, .seed = 1}});
  std::cout << prompt;
  while (const auto token = story.next()) std::cout << token->text << std::flush;
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
