"""Measures how the time and memory of `hone compile` grow with a model's depth.

python bench/depth.py [--layers 12 120 1200]
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

WIDTH = 128
# A transformer layer from x{n} to x{next}, with its shape arithmetic as exporters write it.
LAYER = """
  size{n} = Shape <end = 2> (x{n})
  split{n} = Concat <axis = 0> (size{n}, heads)
  q{n} = MatMul (x{n}, wq{n})
  k{n} = MatMul (x{n}, wk{n})
  v{n} = MatMul (x{n}, wv{n})
  qs{n} = Reshape (q{n}, split{n})
  ks{n} = Reshape (k{n}, split{n})
  vs{n} = Reshape (v{n}, split{n})
  scores{n} = Einsum <equation = "bihd,bjhd->bhij"> (qs{n}, ks{n})
  weights{n} = Softmax (scores{n})
  mixed{n} = Einsum <equation = "bhij,bjhd->bihd"> (weights{n}, vs{n})
  whole{n} = Shape (x{n})
  joined{n} = Reshape (mixed{n}, whole{n})
  attended{n} = Add (x{n}, joined{n})
  normal{n} = LayerNormalization (attended{n}, scale)
  up{n} = MatMul (normal{n}, wu{n})
  active{n} = Gelu (up{n})
  down{n} = MatMul (active{n}, wd{n})
  x{next} = Add (attended{n}, down{n})
"""


def transformer(layers: int) -> onnx.ModelProto:
    """A narrow encoder, so that its nodes count for more than its weights."""
    body = "".join(LAYER.format(n=n, next=n + 1) for n in range(layers))
    tensor = f"float[1, 64, {WIDTH}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 20]> deep ({tensor} x0) => ({tensor} x{layers})'
        f" {{{body}}}"
    )
    rng = np.random.default_rng(0)
    constants = {"heads": np.array([4, WIDTH // 4]), "scale": np.ones(WIDTH, np.float32)}
    for name in (f"w{kind}{n}" for n in range(layers) for kind in "qkvud"):
        constants[name] = rng.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


def main() -> None:
    """Prints a table."""
    parser = argparse.ArgumentParser(description="Compile ever deeper transformers.")
    parser.add_argument("--hone", default="build/bin/hone", help="the program to measure")
    parser.add_argument("--layers", type=int, nargs="+", default=[12, 120, 1200])
    arguments = parser.parse_args()
    print("| Layers | Nodes | Weights, MB | CPU time, s | Peak memory, MB |\n" + "|--:" * 5 + "|")
    for layers in arguments.layers:
        with tempfile.TemporaryDirectory() as folder:
            path, model = Path(folder) / "deep.onnx", transformer(layers)
            onnx.save(model, path)
            # A child's peak memory starts at its parent's, so GNU time stands between.
            timer = ["time", "--format", "%U %S %M", "--output", f"{folder}/usage"]
            subprocess.run(
                [*timer, arguments.hone, "compile", path, "-o", path.with_suffix(".so")],
                env=os.environ | {"HONE_CACHE": f"{folder}/cache.db"},
                check=True,
                capture_output=True,
            )
            user, system, kibibytes = map(float, (Path(folder) / "usage").read_text().split())
            print(
                f"| {layers:,} | {len(model.graph.node):,} | {path.stat().st_size / 1e6:.0f} "
                f"| {user + system:.1f} | {kibibytes * 1024 / 1e6:.0f} |"
            )


if __name__ == "__main__":
    main()
