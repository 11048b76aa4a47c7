"""Streams a story, then lists the likeliest tokens after its prompt: tell_story.py CHECKPOINT TOKENIZER"""

import sys

import indwell

checkpoint, tokenizer = sys.argv[1:]
model = indwell.LanguageModel(checkpoint, tokenizer=tokenizer)

prompt = "Once upon a time, there was a"
print(prompt, end="")
for text in model.stream(prompt, top_k=40, seed=1):
    print(text, end="", flush=True)

scores = model.logits(prompt)[-1]
print(
    f"\n\nlikeliest, on {model.device}:", [model.detokenize([token]) for token in scores.argsort()[::-1][:3]]
)
