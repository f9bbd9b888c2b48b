"""Answers a question with a small language model, whose cache stays in a Hone context.

It needs `pip install "tokenizers>=1"`, and a folder that onnxruntime-genai's builder wrote.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import hone

CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
END = "<|im_end|>"


def generate(model: hone.Model, prompt: list[int]) -> Iterator[int]:
    """The likeliest token each time. Each call is a conversation of its own."""
    context = model.context()
    new, length = prompt, 0
    while True:
        length += len(new)
        logits = context(input_ids=[new], attention_mask=np.ones((1, length), np.int64))
        new = [int(logits[0, -1].argmax())]
        yield new[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with model.onnx and tokenizer.json")
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=100, help="the most to generate")
    parser.add_argument("--budget", help="as for hone tune")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(arguments.folder / "tokenizer.json").compile()
    # A second run finds its schedules in the cache, and times nothing.
    model = hone.tune(
        arguments.folder / "model.onnx",
        state={"past_key_values.*": "present.*"},
        budget=arguments.budget,
    )
    prompt = list(tokenizer.encode(CHAT.format(arguments.question), padding=None).ids)
    (end,) = tokenizer.encode(END, padding=None).ids
    answer: list[int] = []
    for token in generate(model, prompt):
        if token == end or len(answer) == arguments.tokens:
            break
        answer.append(token)
    print(tokenizer.decode(answer))


if __name__ == "__main__":
    main()
