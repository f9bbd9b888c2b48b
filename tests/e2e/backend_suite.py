"""Runs the backend tests that the onnx package installs, through `hone compile` and `hone run`.

python tests/e2e/backend_suite.py [--update docs/operators.md] [--ranges SEED] [NAME_PART...]
"""

import argparse
import json
import os
import random
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator")
CASES = sorted(model.parent for kind in KINDS for model in (DATA / kind).glob("*/model.onnx"))
TABLE = re.compile(r"(<!-- coverage -->\n).*(<!-- end of coverage -->)", re.DOTALL)


@dataclass
class Result:
    case: Path
    outcome: str  # passed, refused, wrong or crashed
    detail: str = ""


def read_array(path):
    return numpy_helper.to_array(onnx.load_tensor(str(path)))


def ranged_shapes(files, chance):
    """Flags that give one input axis a range around its extent, or all axes of that extent."""
    shapes = {name: read_array(file).shape for name, file in files.items()}
    axes = [(name, axis) for name, shape in shapes.items() for axis in range(len(shape))]
    if not axes:
        return []
    chosen, widely = chance.choice(axes), chance.random() < 0.5
    extent = shapes[chosen[0]][chosen[1]]
    span = f"{chance.choice([0, min(extent, 1), extent])}..{extent + chance.choice([1, 6, 40])}"
    flags = []
    for name, shape in shapes.items():
        sizes = [
            span if (name, axis) == chosen or (widely and size == extent) else str(size)
            for axis, size in enumerate(shape)
        ]
        flags += ["--shape", f"{name}={'x'.join(sizes)}"]
    return flags


def compile_case(hone, case, library, ranges_seed=None):
    """Gives the finished process, and the files of the inputs that are left by name."""
    model = onnx.load(case / "model.onnx")
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    files = {v.name: case / "test_data_set_0" / f"input_{k}.pb" for k, v in enumerate(inputs)}
    has_ranges = ranges_seed is not None and all(v.type.HasField("tensor_type") for v in inputs)
    for value in inputs if has_ranges else ():
        value.type.tensor_type.ClearField("shape")
    path = library.with_suffix(".onnx")
    while True:
        onnx.save(model, path)
        command = [hone, "compile", path, "-o", library, "--cache", library.with_suffix(".db")]
        for value in inputs:
            sizes = value.type.tensor_type.shape.dim
            if value.name in files and not all(size.HasField("dim_value") for size in sizes):
                shape = "x".join(map(str, read_array(files[value.name]).shape))
                command += ["--shape", f"{value.name}={shape}"]
        if has_ranges:
            command += ranged_shapes(files, random.Random(f"{case.name} {ranges_seed}"))
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        needed = re.search(r'depends on the input "(.*)"', done.stderr)
        if not needed:
            return done, files
        # The tests give as inputs what exporters write as constants, such as a target shape.
        array = read_array(files.pop(needed[1]))
        model.graph.initializer.append(numpy_helper.from_array(array, needed[1]))


def difference(actual, expected):
    """Says how they differ beyond the suite's own tolerance, or gives nothing."""
    if actual.dtype.kind == "V":
        actual = actual.view(expected.dtype)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape} instead of {expected.dtype} {expected.shape}"
    if expected.dtype.kind in "iub":
        same = actual == expected
    else:
        rtol = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
        same = np.isclose(actual.astype(float), expected.astype(float), rtol, 1e-7, equal_nan=True)
    return "" if same.all() else f"{actual[~same][:4]} instead of {expected[~same][:4]}"


def run_case(hone, case, ranges_seed=None):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "case.so"
        done, files = compile_case(hone, case, library, ranges_seed)
        if done.returncode != 0:
            return Result(case, "refused" if done.returncode == 2 else "crashed", done.stderr)
        command = [hone, "run", library, "--output-dir", Path(folder) / "out", "--json"]
        for name, file in files.items():
            command += ["--input", f"{name}={file}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if done.returncode != 0:
            return Result(case, "crashed", done.stderr)
        for k, output in enumerate(json.loads(done.stdout)["outputs"]):
            expected = read_array(case / "test_data_set_0" / f"output_{k}.pb")
            if detail := difference(np.load(output["file"]), expected):
                return Result(case, "wrong", f"output {k}: {detail}")
        if ranges_seed is not None:
            # At other sizes, the same model imported with fixed ones knows the answer.
            command = [hone, "verify", library, library.with_suffix(".onnx")]
            done = subprocess.run(command, capture_output=True, text=True, timeout=120)
            if done.returncode != 0 and "if a generated input is the cause" not in done.stderr:
                return Result(case, "wrong" if done.returncode > 0 else "crashed", done.stderr)
    return Result(case, "passed")


def run_cases(hone, cases, ranges_seed=None):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda case: run_case(hone, case, ranges_seed), cases))


def cause(result):
    for pattern, name in (
        ("unsupported operator", "an operator that Hone lacks"),
        ("the type .* is not supported", "a type that Hone lacks"),
        ("not a tensor|only tensors", "a sequence or optional as an input or output"),
        ("training mode", "training mode"),
    ):
        if re.search(pattern, result.detail):
            return name
    return "another case named on this page"


def operators_of(case):
    return {node.op_type for node in onnx.load(case / "model.onnx").graph.node}


def coverage(results):
    outcomes = Counter(result.outcome for result in results)
    lines = [
        f"Of the {len(results):,} tests in onnx {onnx.__version__}, {outcomes['passed']:,} pass, "
        f"{outcomes['refused']} are refused, {outcomes['wrong']} give a wrong value and "
        f"{outcomes['crashed']} crash.",
        "",
        "| Refused for | Tests |",
        "|---|--:|",
    ]
    causes = Counter(cause(result) for result in results if result.outcome == "refused")
    lines += [f"| {name} | {count} |" for name, count in causes.most_common()]
    passes = defaultdict(list)
    for result in results:
        for name in operators_of(result.case):
            passes[name].append(result.outcome == "passed")
    names = sorted(passes, key=str.lower)
    cells = [f"{n} | {sum(passes[n])}/{len(passes[n])}" for n in names if any(passes[n])]
    rows = -(-len(cells) // 3)
    cells += [" | "] * (3 * rows - len(cells))
    lines += ["", "A test counts for every operator in its graph.", ""]
    lines += ["| Operator | Passed " * 3 + "|", "|---|--:" * 3 + "|"]
    lines += ["| " + " | ".join(cells[row::rows]) + " |" for row in range(rows)]
    lines += ["", "No test passes for: " + ", ".join(n for n in names if not any(passes[n])) + "."]
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description="Run ONNX's backend tests through hone.")
    parser.add_argument("--hone", default="build/bin/hone")
    parser.add_argument("--update", type=Path, help="the page whose coverage table to rewrite")
    parser.add_argument("--ranges", type=int, metavar="SEED", help="give an input axis a range")
    parser.add_argument("--refusals", action="store_true", help="also print why tests are refused")
    parser.add_argument("parts", nargs="*", help="run only the tests with one of these in the name")
    arguments = parser.parse_args()
    cases = [case for case in CASES if any(p in case.name for p in arguments.parts or [""])]
    results = run_cases(arguments.hone, cases, arguments.ranges)
    for result in results:
        if result.outcome != "passed" and (arguments.refusals or result.outcome != "refused"):
            print(result.outcome, result.case.name, " ".join(result.detail.split())[:300])
    outcomes = Counter(result.outcome for result in results)
    print(dict(outcomes))
    if arguments.update:
        page = arguments.update.read_text()
        arguments.update.write_text(TABLE.sub(lambda m: m[1] + coverage(results) + m[2], page))
    raise SystemExit(1 if outcomes["wrong"] or outcomes["crashed"] else 0)


if __name__ == "__main__":
    main()
