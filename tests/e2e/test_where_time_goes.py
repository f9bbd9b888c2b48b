"""How tables, the report and traces name a model's subgraphs."""

import json
import os
import subprocess
import sys

import pytest

from nets import Net

LONG = "a_very_long_name_" * 4 + "é"


@pytest.fixture(scope="module")
def tuned(module_hone):
    net = Net()
    x = net.input(8, 64, name="x", declared=["rows", 64])
    for layer in range(3):
        x = net.op("MatMul", x, net.normal(64, 64), name=f"/body/layer.{layer}/{LONG}/MatMul")
        x = net.op("Relu", x, name=f"/body/layer.{layer}/Relu")
    net.outputs(net.op("MatMul", x, net.normal(64, 256), name="/head/MatMul"))
    model = net.save(module_hone.folder)
    flags = ["--trials", 8, "--threads", 1, "--report", "net.html"]
    return module_hone, module_hone.json("tune", model, "-o", "net.so", *flags)["by_subgraph"]


def test_every_command_names_and_numbers_a_subgraph_alike(tuned, browser):
    hone, rows = tuned
    assert rows[0]["operators"] == "MatMul+Relu"
    assert rows[0]["nodes"][:2] == [f"/body/layer.0/{LONG}/MatMul", "/body/layer.0/Relu"]
    assert rows[0]["modules"] == {f"/body/layer.*/{LONG}": 3}
    names = lambda row: [row[field] for field in ("operators", "nodes", "modules")]  # noqa: E731
    for file in ("net.onnx", "net.so"):
        listed = hone.json("inspect", file)["subgraphs"]
        assert list(map(names, listed)) == list(map(names, rows))
    for row in hone.json("bench", "net.so", "--runs", 2)["subgraphs"]:
        assert names(row) == names(rows[row["index"]])
    browser.open(hone.folder / "net.html")
    cells = [text.split() for text in browser.texts(".stacked td.name")]
    assert sorted((int(cell[0]), cell[-1]) for cell in cells) == [
        (number, row["nodes"][0]) for number, row in enumerate(rows)
    ]


@pytest.mark.parametrize("width", [80, 132])
def test_tables_fit_the_terminal(tuned, width):
    hone = tuned[0]
    environment = hone.environment | {"COLUMNS": str(width)}
    for words in (
        ["inspect", "net.onnx"],
        ["bench", "net.so", "--runs", 2],
        ["tune", "net.onnx", "-o", "again.so", "--threads", 1, "--trials", 2],
    ):
        lines = hone(*words, env=environment).stdout.splitlines()
        table = lines[next(k for k, line in enumerate(lines) if "operators" in line) :]
        table = table[: table.index("")] if "" in table else table
        assert max(map(len, table)) <= width
        assert any("MatMul+Relu" in line and "é/MatMul" in line for line in table)


def test_bench_knows_the_work_at_any_size_and_traces_each_call(tuned):
    hone = tuned[0]
    report = hone.json("bench", "net.so", "--dim", "rows=37", "--runs", 3, "--trace", "t.json")
    head = next(row for row in report["subgraphs"] if row["nodes"] == ["/head/MatMul"])
    assert head["gflops"] * head["ms"] * 1e6 == pytest.approx(2 * 37 * 64 * 256)
    assert head["roofline_share"] > 0
    whole, *calls = json.loads((hone.folder / "t.json").read_text())["traceEvents"]
    assert [call["name"][:13] for call in calls] == [
        *(f"/body/layer.{k}" for k in range(3)),
        "/head/MatMul",
    ]
    ends = [call["ts"] + call["dur"] for call in calls]
    assert all(
        end <= start
        for end, start in zip(ends, [c["ts"] for c in calls[1:]] + [whole["dur"]], strict=True)
    )
    for file in ("net.so", "net.h"):
        assert "the library" in hone("bench", "net.so", "--trace", file, status=2).stderr


def test_bench_warns_of_a_process_on_its_core(tuned):
    cpu = min(os.sched_getaffinity(0))
    pin = {"preexec_fn": lambda: os.sched_setaffinity(0, {cpu})}
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], **pin) as other:
        try:
            assert "CPUs busy" in tuned[0]("bench", "net.so", **pin).stderr
        finally:
            other.kill()
