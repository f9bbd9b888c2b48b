"""hone compile, inspect and bench, and what all commands share."""

import os
import signal
import subprocess

import pytest

from hone import load
from nets import Net
from support import assert_matches_onnxruntime, one_matmul, small_cnn, small_encoder


@pytest.fixture(scope="module")
def built(module_hone):
    """A model, its library, and what the command said."""
    model = small_cnn(module_hone.folder / "net.onnx")
    report = module_hone.json("compile", model, "-o", "out/net.so", "--dump-ir", "ir")
    return model, module_hone.folder / "out/net.so", report


def test_a_network_matches_onnxruntime_with_no_cache(module_hone, built):
    model, library, report = built
    assert_matches_onnxruntime(library, model)
    assert report["subgraphs_default"] + report["subgraphs_predicted"] == report["subgraphs"] > 1
    assert "net_model" in library.with_suffix(".h").read_text()
    assert not module_hone.cache.exists()


def test_the_ir_is_dumped_from_the_graph_to_llvm(module_hone, built):
    files = sorted((module_hone.folder / "ir").iterdir())
    assert files[0].name.startswith("00-")
    assert any("define " in file.read_text() for file in files)


def test_an_encoder_matches_onnxruntime_once_its_size_is_bound(hone):
    model = small_encoder(hone.folder / "encoder.onnx")
    hone("compile", model, "-o", "a.so", "--dim", "length=19", "--threads", 3)
    assert_matches_onnxruntime(hone.folder / "a.so", model)


def test_inspect_shows_the_same_subgraphs_in_a_model_and_in_its_library(hone, built):
    model, library, _ = built
    before, after = hone.json("inspect", model), hone.json("inspect", library)
    for field in ("key", "count", "schedule", "source"):
        assert [s[field] for s in before["subgraphs"]] == [s[field] for s in after["subgraphs"]]
    assert after["inputs"][0]["shape"] == [1, 3, 30, 30]
    assert before["operators"]["Conv"] == 4
    assert "scores" in hone("inspect", library).stdout


def test_inspect_says_what_stands_in_the_way(hone):
    net = Net()
    odd = net.op("Magic", net.op("Relu", net.input(4)), domain="my")
    net.outputs(odd).save(hone.folder, "odd.onnx")
    assert hone.json("inspect", "odd.onnx")["unsupported"] == ["my.Magic"]
    net = Net()
    net.outputs(net.op("Det", net.input(3, 3, declared=["n", "n"]))).save(hone.folder, "open.onnx")
    assert "--dim n=" in hone("inspect", "open.onnx").stdout
    assert hone.json("inspect", "open.onnx", "--dim", "n=5")["compiles"]


def test_bench_times_the_whole_and_each_subgraph(hone, built):
    _, library, compiled = built
    report = hone.json("bench", library, "--runs", 20, "--threads", 1)
    assert report["runs"] == 20
    assert 0 < report["min_ms"] <= report["p10_ms"] <= report["median_ms"] <= report["p90_ms"]
    assert len(report["subgraphs"]) == compiled["subgraphs"]
    assert sum(row["share"] for row in report["subgraphs"]) == pytest.approx(1)
    assert all(row["roofline_share"] > 0 for row in report["subgraphs"])
    assert "GFLOP/s" in hone("bench", library, "--runs", 1).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "tune, compile"),
        ("frobnicate", "frobnicate"),
        ("cache", "stats, export"),
        ("compile m.onnx", "--output"),
        ("compile gone.onnx -o a.so", "gone.onnx"),
        ("compile text.onnx -o a.so", "text.onnx"),
        ("compile m.onnx -o m.onnx", "is the model"),
        ("compile m.onnx -o a.so --threads 0", "from 1 to 1024"),
        ("compile m.onnx -o a.so --target z80", "x86-64-v3"),
        ("compile m.onnx -o a.so --name 3d", "3d"),
        ("compile m.onnx -o a.so --dim nothing=1", "nothing"),
        ("compile m.onnx -o a.so --schedules text.onnx", "text.onnx:1: not a schedules file"),
        ("tune m.onnx -o a.so --budget soon", "30s, 10m or 2h"),
        ("tune m.onnx -o a.so --budget=-1s", "30s, 10m or 2h"),
        ("tune m.onnx -o a.so --trials many", "whole number"),
        ("tune m.onnx -o a.so --report m.onnx", "is the model"),
        ("tune m.onnx -o a.so --report x --save-schedules x", "another output"),
        ("tune m.onnx -o a.so --report a.h", "another output"),
        ("tune m.onnx -o a.so --report cache.db-wal", "is the cache"),
        ("tune m.onnx -o a.so --cache a.h", "is the cache"),
        ("compile m.onnx -o a.so --schedules a.so", "is the schedules file"),
        ("cache export cache.db-wal", "is the cache"),
        ("tune m.onnx -o a.so --cache .", "folder"),
        ("bench m.onnx", "m.onnx"),
        ("inspect gone.so", "gone.so"),
        ("cache import gone.jsonl", "gone.jsonl"),
    ],
)
def test_bad_usage_is_status_2_with_the_cause_and_leaves_files_alone(hone, arguments, message):
    model = one_matmul(hone.folder / "m.onnx").read_bytes()
    (hone.folder / "text.onnx").write_text("Dear reader,\n")
    (hone.folder / "a.so").write_text("earlier")
    result = hone(*arguments.split(), status=2)
    assert result.stderr.startswith("hone: ")
    assert message in result.stderr
    assert result.stdout == ""
    assert (hone.folder / "a.so").read_text() == "earlier"
    assert (hone.folder / "m.onnx").read_bytes() == model


def test_every_command_has_help_with_examples(hone):
    assert hone("--version").stdout.startswith("hone 0.")
    listing = hone("--help").stdout.partition("Subcommands:\n")[2].partition("\n\n")[0]
    commands = [line.split()[0] for line in listing.splitlines()]
    assert {"tune", "compile", "inspect", "bench", "cache"} <= set(commands)
    for command in commands:
        assert f"hone {command} " in hone(command, "--help").stdout.partition("Examples:")[2]


def test_output_that_cannot_be_written_is_a_failure(hone, built):
    with open("/dev/full", "w") as full:
        result = hone("inspect", built[1], "--json", stdout=full, stderr=subprocess.PIPE, status=1)
    assert "standard output" in result.stderr


@pytest.mark.parametrize(
    ("how", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM), (signal.SIGHUP, -signal.SIGHUP)],
)
def test_a_signal_during_linking_leaves_nothing_behind(hone, how, status):
    model = one_matmul(hone.folder / "m.onnx")
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    for attempt in range(50):  # Linking is brief, so the signal may come too late.
        folder = hone.folder / str(attempt)
        folder.mkdir()
        process = hone.start("compile", model, "-o", folder / "m.so")
        while process.poll() is None and not any(e.is_dir() for e in os.scandir(folder)):
            pass
        process.send_signal(how)
        assert process.wait(timeout=60) in (0, status)
        if not (folder / "m.so").exists():
            break
    signal.signal(signal.SIGHUP, inherited)
    assert process.returncode == status
    assert os.listdir(folder) == []


def test_a_name_may_hold_every_character(hone):
    name = "".join(map(chr, range(1, 128))) + "\\1'2é𝄞"
    net = Net()
    net.outputs(net.op("Relu", net.input(4, name=name), out=name[::-1]))
    hone("compile", net.save(hone.folder), "-o", "net.so")
    model = load(hone.folder / "net.so")
    assert (model.inputs[0].name, model.outputs[0].name) == (name, name[::-1])
    assert model.info["inputs"][0]["name"] == name
    assert model([-1, 2, -3, 4]).tolist() == [0, 2, 0, 4]
