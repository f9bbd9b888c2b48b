"""examples/, but for the fleet's, which is in tests/fleet."""

import re

import numpy as np
import pytest
import tokenizers

from example_commands import Examples
from nets import f32, i64
from support import Layers, run_onnxruntime


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    return Examples(tmp_path_factory.mktemp("examples"))


@pytest.mark.parametrize("program", ["two_models.c", "cmake_project"])
def test_a_program_classifies_as_onnxruntime_does(examples, program):
    grey = {"image": np.full((1, 3, 128, 128), 0.5, np.float32)}
    (scores,) = run_onnxruntime(examples.folder / "models/net.onnx", grey)
    best, score = re.fullmatch(r"class (\d+), score (.*)", examples.run(program)[-1]).groups()
    assert int(best) == scores.argmax()
    assert float(score) == pytest.approx(scores.max(), abs=1e-3)


def write_encoder(folder, words):
    """A repository like all-MiniLM-L6-v2's, whose model gives each word a vector of its own."""
    (folder / "onnx").mkdir(parents=True)
    vocabulary = {word: number for number, word in enumerate(["[PAD]", *words])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="[PAD]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    net = Layers()
    ids, mask, types = (
        net.input(name=name, value=i64([[0]]), declared=["batch_size", "sequence_length"])
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    table = f32(np.eye(len(vocabulary)))
    vectors = net.op("Gather", table, net.op("Add", net.op("Mul", ids, mask), types))
    net.write(folder / "onnx/model.onnx", net.op("MatMul", vectors, 2 * table))


def test_the_sentence_encoder_ranks_by_likeness(examples):
    write_encoder(examples.folder / "tiny", ["red", "green", "apple", "sky"])
    arguments = " --model tiny --budget 1s 'red apple' sky 'green apple'"
    lines = examples.run("sentence_encoder.py", lambda command: command.strip() + arguments)
    assert lines == [" 1.0000  red apple", " 0.5000  green apple", " 0.0000  sky"]


def test_the_generator_follows_its_cache_to_the_end_token(examples):
    """The model's next token is the number of tokens that it has seen."""
    folder = examples.folder / "smollm2"
    folder.mkdir()
    words = ["?", *"abcdefghijk", "<|im_end|>"]
    vocabulary = {word: number for number, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    net = Layers()
    ids, _, past = (
        net.input(name=name, value=i64([[0]]), declared=[1, name])
        for name in ("input_ids", "attention_mask", "past_key_values.0")
    )
    present = net.op("Concat", past, ids, axis=1, out="present.0")
    seen = net.op("Gather", f32(np.eye(len(words))), net.op("Shape", present, start=1))
    net.write(folder / "model.onnx", net.op("Unsqueeze", seen, i64([0])), present)
    lines = examples.run("generate_text.py", lambda command: command.strip() + " --budget 1s")
    assert "".join(lines).replace(" ", "") == "ghijk"


def test_the_pipeline_agrees_with_scikit_learn(examples):
    assert examples.run("fitted_pipeline.py")[-1] == "89 of 89 agree with scikit-learn."
