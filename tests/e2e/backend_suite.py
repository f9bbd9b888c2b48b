"""Runs the onnx package's backend tests, through `hone compile` and `hone run`.

python tests/e2e/backend_suite.py [--update docs/operators.md] [--ranges SEED] [NAME_PART...]
"""

import argparse
import functools
import json
import os
import random
import re
import subprocess
import tempfile
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.case import model as model_tests
from onnx.backend.test.loader import load_model_tests

# Tests that ONNX Runtime fails. Hone must give its values instead of theirs.
DISPUTED = re.compile(
    # They count the cells that ceil_mode adds beyond the padding, which PyTorch does not.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    # They compute log(1 + tiny) in separate nodes, and expect it not to round to 0.
    "|logsoftmax_small_log_probability_float(32|64).*_expanded(_ver18)?$"
)
# What an input's value decides, only a run can refuse.
REFUSED_BY_RUN = re.compile("training mode|disagree on align_corners")
RANDOM = re.compile("Bernoulli|Random|Multinomial")
# With fixed sizes, a generated input may be invalid, and a 0 in a Reshape copies a size.
NO_REFERENCE = re.compile(r"if a generated input is the cause|cannot reshape .* to .*\b0\b")
TABLE = re.compile(r"(<!-- coverage -->\n).*(<!-- end of coverage -->)", re.DOTALL)


@dataclass(repr=False)
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict  # arrays by name; sequences and optionals are left out
    outputs: list
    rtol: float
    atol: float

    def __repr__(self):
        return self.name


@dataclass
class Result:
    case: Case
    outcome: str  # passed, disputed, refused, wrong or crashed
    detail: str = ""


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)


@functools.cache
def all_cases():
    """The package computes them when asked, from fixed seeds."""
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node") + model_tests.collect_testcases()
    cases = []
    for test in sorted((test for test in tests if test.model), key=lambda test: test.name):
        values, outputs = test.data_sets[0]
        pairs = zip(test.model.graph.input, values, strict=False)
        inputs = {port.name: as_array(v) for port, v in pairs if port.type.HasField("tensor_type")}
        cases.append(Case(test.name, test.model, inputs, outputs, test.rtol, test.atol))
    return cases


def ranged_shapes(feed, chance):
    """Flags that give one input axis a range around its extent, or all axes of that extent."""
    shapes = {name: array.shape for name, array in feed.items()}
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


def compile_case(hone, case, library, ranges_seed=None, target="host"):
    """Gives the finished process."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    inputs, path = model.graph.input, library.with_suffix(".onnx")
    command = [hone, "compile", path, "-o", library, "--cache", library.with_suffix(".db")]
    command += ["--target", target]
    if ranges_seed is not None and all(v.type.HasField("tensor_type") for v in inputs):
        for value in inputs:
            value.type.tensor_type.ClearField("shape")
        command += ranged_shapes(case.inputs, random.Random(f"{case.name} {ranges_seed}"))
    else:
        # An open range starts at 1.
        for value in inputs:
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                if not dim.HasField("dim_value") and case.inputs[value.name].shape[axis] == 0:
                    command += ["--dim", f"{value.name}:{axis}=0.."]
    onnx.save(model, path)
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def difference(actual, expected, rtol, atol):
    """Says how they differ beyond the test's own tolerance, or gives nothing."""
    if actual.dtype.kind == "V":
        actual = actual.view(expected.dtype)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape} instead of {expected.dtype} {expected.shape}"
    if expected.dtype.kind in "iub":
        same = actual == expected
    else:
        rtol = 2**-6 if expected.dtype.name == "bfloat16" else rtol
        same = np.isclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True)
    return "" if same.all() else f"{actual[~same][:4]} instead of {expected[~same][:4]}"


def tolerances(case):
    if any(RANDOM.search(node.op_type) for node in case.model.graph.node):
        return 0, 1e30  # Only types and shapes can be compared.
    # Its zeros are sums of 100 terms of up to 99, which float32 cannot cancel to within 1e-7.
    return case.rtol, 1e-6 if "dft_inverse" in case.name else case.atol


def run_case(hone, case, ranges_seed=None, target="host"):
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "case.so"
        done = compile_case(hone, case, library, ranges_seed, target)
        if done.returncode != 0:
            return Result(case, "refused" if done.returncode == 2 else "crashed", done.stderr)
        command = [hone, "run", library, "--output-dir", Path(folder) / "out", "--json"]
        for k, (name, array) in enumerate(case.inputs.items()):
            file = Path(folder) / f"input{k}.pb"
            onnx.save_tensor(numpy_helper.from_array(array), str(file))
            command += ["--input", f"{name}={file}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if done.returncode != 0:
            is_refusal = done.returncode == 2 and REFUSED_BY_RUN.search(done.stderr)
            return Result(case, "refused" if is_refusal else "crashed", done.stderr)
        outputs, is_disputed = case.outputs, DISPUTED.search(case.name)
        if is_disputed:
            session = onnxruntime.InferenceSession(case.model.SerializeToString())
            outputs = session.run(None, case.inputs)
        for k, output in enumerate(json.loads(done.stdout)["outputs"]):
            expected = as_array(outputs[k])
            if detail := difference(np.load(output["file"]), expected, *tolerances(case)):
                return Result(case, "wrong", f"output {k}: {detail}")
        if ranges_seed is not None:
            # At other sizes, the same model imported with fixed ones knows the answer.
            command = [hone, "verify", library, library.with_suffix(".onnx")]
            done = subprocess.run(command, capture_output=True, text=True, timeout=120)
            if done.returncode != 0 and not NO_REFERENCE.search(done.stderr):
                return Result(case, "wrong" if done.returncode > 0 else "crashed", done.stderr)
    return Result(case, "disputed" if is_disputed else "passed")


def run_cases(hone, cases, ranges_seed=None, target="host"):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda case: run_case(hone, case, ranges_seed, target), cases))


def cause(result):
    for pattern, name in (
        ("unsupported operator|the operator is not", "an operator that Hone lacks"),
        ("the type .* is not supported", "a type that Hone lacks"),
        ("not a tensor|only tensors", "a sequence or optional as an input or output"),
        ("training mode", "training mode"),
    ):
        if re.search(pattern, result.detail):
            return name
    return "another case named on this page"


def operators_of(case):
    return {node.op_type for node in case.model.graph.node}


def coverage(results):
    outcomes = Counter(result.outcome for result in results)
    lines = [
        f"Of the {len(results):,} tests in onnx {onnx.__version__}, {outcomes['passed']:,} pass, "
        f"{outcomes['refused']} are refused, {outcomes['wrong']} give a wrong value and "
        f"{outcomes['crashed']} crash.",
        f"In the other {outcomes['disputed']}, Hone agrees with ONNX Runtime instead of the test.",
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
    parser.add_argument("--target", default="host")
    parser.add_argument("--refusals", action="store_true", help="also print why tests are refused")
    parser.add_argument("parts", nargs="*", help="run only the tests with one of these in the name")
    arguments = parser.parse_args()
    cases = [case for case in all_cases() if any(p in case.name for p in arguments.parts or [""])]
    results = run_cases(arguments.hone, cases, arguments.ranges, arguments.target)
    for result in results:
        if result.detail and (arguments.refusals or result.outcome != "refused"):
            print(result.outcome, result.case.name, " ".join(result.detail.split())[:300])
    outcomes = Counter(result.outcome for result in results)
    print(dict(outcomes))
    if arguments.update:
        page = arguments.update.read_text()
        arguments.update.write_text(TABLE.sub(lambda m: m[1] + coverage(results) + m[2], page))
    raise SystemExit(1 if outcomes["wrong"] or outcomes["crashed"] else 0)


if __name__ == "__main__":
    main()
