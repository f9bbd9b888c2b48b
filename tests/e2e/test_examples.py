"""examples/, but for the fleet's, which is in tests/fleet."""

import re

import numpy as np
import pytest

from example_commands import Examples
from support import run_onnxruntime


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
