"""Tunes a sentence encoder, and ranks sentences by their likeness to the first.

It needs `pip install "tokenizers>=1" huggingface_hub`, and downloads the model on its first run.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

import hone

MOST_TOKENS = 256
SENTENCES = [
    "How do I make my model run faster?",
    "The soup needs more salt.",
    "Tuning a network for its processor cuts latency.",
    "Our train leaves at noon.",
]


class Encoder:
    def __init__(self, folder: Path, budget: str | None) -> None:
        self.tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        # One library runs every length without padding.
        # A second run finds its schedules in the cache, and times nothing.
        self.model = hone.tune(
            folder / "onnx/model.onnx",
            dims={"batch_size": 1, "sequence_length": (1, MOST_TOKENS)},
            typical={"sequence_length": [12, 40]},
            budget=budget,
            output="encoder.so",  # hone.load("encoder.so") needs only NumPy
        )

    def embed(self, sentence: str) -> NDArray[np.float32]:
        """The mean of the tokens' vectors, at length 1."""
        tokens = self.tokenizer.encode(sentence, padding=None, truncation=Truncation(MOST_TOKENS))
        hidden = self.model(
            input_ids=[tokens.ids],
            attention_mask=[tokens.attention_mask],
            token_type_ids=[tokens.type_ids],
        )
        mean = hidden[0].mean(axis=0)
        return mean / np.linalg.norm(mean)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument(
        "--model",
        default="Xenova/all-MiniLM-L6-v2",
        help="a Hugging Face repository or a folder, with tokenizer.json and onnx/model.onnx",
    )
    parser.add_argument("--budget", help="as for hone tune")
    arguments = parser.parse_args()

    folder = arguments.model
    if not Path(folder).is_dir():
        folder = snapshot_download(folder, allow_patterns=["tokenizer.json", "onnx/model.onnx"])
    encoder = Encoder(Path(folder), arguments.budget)
    vectors = np.stack([encoder.embed(sentence) for sentence in arguments.sentences])
    ranked = sorted(zip(vectors @ vectors[0], arguments.sentences, strict=True), reverse=True)
    for likeness, sentence in ranked:
        print(f"{likeness:7.4f}  {sentence}")


if __name__ == "__main__":
    main()
