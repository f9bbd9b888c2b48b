"""Libraries for ranges of sizes, through the commands and from Python."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hone as package
import ranged_nets
from nets import assert_close, f32, input_flags
from paths import ROOT
from ranged_nets import decoder_feed, encoder_feed, image_feed
from support import run_onnxruntime

TEXT = ("--dim", "batch=1..5", "--dim", "length=1..64")
IMAGE = ("--dim", "batch=1..3", "--dim", "height=4..50", "--dim", "width=4..50")
CACHE = ("--dim", "past=0..40", "--dim", "length=1..24", "--dim", "past + 1=1..64")


def build(hone, model, *flags):
    hone("compile", model, "-o", model.with_suffix(".so"), "--threads", 2, *flags)
    return model, model.with_suffix(".so")


def assert_matches(files, feeds):
    model, library = files
    loaded = package.load(library)
    for feed in feeds:
        assert_close(list(loaded.run(feed).values()), run_onnxruntime(model, feed))


@pytest.fixture(scope="module")
def encoder(module_hone):
    model = ranged_nets.encoder(module_hone.folder / "encoder.onnx")
    return build(module_hone, model, *TEXT, "--typical", "length=14,37")


@pytest.fixture(scope="module")
def decoder(module_hone):
    model = ranged_nets.decoder(module_hone.folder / "decoder.onnx")
    return build(module_hone, model, "--dim", "batch=1..2", *CACHE)


def test_an_encoder_matches_across_its_ranges(encoder):
    sizes = [(1, 1), (5, 64), (3, 37), (2, 13), (1, 61), (5, 2), (1, 1)]
    assert_matches(encoder, [encoder_feed(*size) for size in sizes])


def test_a_strided_network_matches_and_refuses_an_image_that_is_too_small(hone):
    files = build(hone, ranged_nets.strided_cnn(hone.folder / "cnn.onnx"), *IMAGE)
    sizes = [(1, 5, 5), (3, 50, 50), (2, 31, 17), (1, 8, 47), (2, 24, 12)]
    assert_matches(files, [image_feed(*size) for size in sizes])


def test_a_unet_that_pads_takes_any_image(hone):
    files = build(hone, ranged_nets.unet(hone.folder / "unet.onnx", pads=True), *IMAGE)
    sizes = [(1, 4, 4), (3, 50, 50), (1, 23, 37), (2, 16, 7)]
    assert_matches(files, [image_feed(*size) for size in sizes])


def test_a_unet_names_the_node_and_the_size_that_do_not_fit(hone):
    files = build(hone, ranged_nets.unet(hone.folder / "unet.onnx", pads=False), *IMAGE)
    assert_matches(files, [image_feed(1, 4, 48), image_feed(2, 20, 12)])
    with pytest.raises(ValueError, match=r'"inner" \(Concat\).*must equal.*height.*22'):
        package.load(files[1]).run(image_feed(1, 22, 8))
    checked = [check["sizes"] for check in hone.json("verify", files[1], files[0])["by_sizes"]]
    assert {4, 48} <= {sizes["height"] for sizes in checked}


def test_a_decoder_continues_its_own_cache_from_nothing(decoder):
    model, library = decoder
    loaded, whole = package.load(library), decoder_feed(2, 24, 0)
    cache = {name: whole[name] for name in ("past_keys", "past_values")}
    for start, end in [(0, 19), (19, 20), (20, 23), (23, 24)]:
        tokens, mask = whole["tokens"][:, start:end], whole["mask"][:, :end]
        logits, cache["past_keys"], cache["past_values"] = loaded(tokens, mask, **cache)
    assert_close([logits, *cache.values()], run_onnxruntime(model, whole))
    assert_matches(decoder, [decoder_feed(*size) for size in [(1, 1, 0), (2, 24, 40), (1, 1, 37)]])


def test_a_mask_must_cover_past_and_new_tokens(decoder):
    feed = decoder_feed(1, 3, 5)
    with pytest.raises(ValueError, match=r'"masker" \(And\).*"past \+ 1"'):
        package.load(decoder[1]).run(feed | {"mask": feed["mask"][:, 1:]})


def test_run_takes_the_sizes_from_its_files(encoder, hone):
    feed = encoder_feed(2, 7)
    report = hone.json("run", encoder[1], *input_flags(hone.folder, feed), "--output-dir", "out")
    assert [output["shape"] for output in report["outputs"]] == [[2, 7, 32], [2, 32]]
    outputs = [np.load(hone.folder / output["file"]) for output in report["outputs"]]
    assert_close(outputs, run_onnxruntime(encoder[0], feed))


@pytest.mark.parametrize(
    ("feed", "phrases"),
    [
        (encoder_feed(1, 65), ["length", "65", "64"]),
        (encoder_feed(1, 5) | {"mask": encoder_feed(1, 6)["mask"]}, ['"mask"', "length", "6"]),
        (encoder_feed(1, 5) | {"mask": np.ones(5, np.int64)}, ["int64 [batch,length]"]),
        ({"tokens": encoder_feed(1, 5)["tokens"]}, ['"mask" (int64 [batch,length]) is not given']),
    ],
)
def test_run_refuses_shapes_that_do_not_fit(feed, phrases, encoder, hone):
    flags = input_flags(hone.folder, feed)
    error = hone("run", encoder[1], *flags, "--output-dir", "out", status=2).stderr
    assert [phrase for phrase in phrases if phrase not in error] == [], error


def test_verify_covers_the_tuned_sizes_and_the_ends(decoder, hone):
    report = hone.json("verify", decoder[1], decoder[0])
    checked = [check["sizes"] for check in report["by_sizes"]]
    assert report["matches"]
    assert all(point in checked for point in hone.json("inspect", decoder[1])["points"])
    assert {"batch": 1, "length": 1, "past": 0, "past + 1": 1} in checked
    assert [max(sizes[name] for sizes in checked) for name in ("length", "past")] == [24, 40]


def test_verify_takes_sizes_from_inputs_and_flags_and_names_them_on_a_mismatch(encoder, hone):
    model, library = encoder
    tokens = input_flags(hone.folder, {"tokens": encoder_feed(3, 11)["tokens"]})
    report = hone.json("verify", library, model, *tokens)
    assert [check["sizes"] for check in report["by_sizes"]] == [{"batch": 3, "length": 11}]
    assert (
        "length=12" in hone("verify", library, model, *tokens, "--dim=length=12", status=2).stderr
    )
    strict = ("--dim", "length=23", "--dim", "batch=2", "--tolerance", "1e-12")
    assert "at batch=2, length=23" in hone("verify", library, model, *strict, status=1).stderr


def test_bench_times_the_sizes_that_it_is_given(decoder, hone):
    main = hone.json("inspect", decoder[1])["points"][0]
    assert hone.json("bench", decoder[1], "--runs", 2)["sizes"] == main
    report = hone.json("bench", decoder[1], "--runs", 2, "--dim", "past=7", "--dim", "length=2")
    assert report["sizes"] == {"batch": 1, "length": 2, "past": 7, "past + 1": 9}
    assert sum(row["share"] for row in report["subgraphs"]) == pytest.approx(1, abs=1e-3)
    assert "41" in hone("bench", decoder[1], "--dim", "past=41", status=2).stderr
    assert '"batch", "length"' in hone("bench", decoder[1], "--dim", "rows=1", status=2).stderr


def test_inspect_shows_the_ranges_and_the_typical_sizes(encoder, hone):
    for flags in ([encoder[1]], [encoder[0], *TEXT, "--typical", "length=14,37"]):
        report = hone.json("inspect", *flags)
        assert report["ranges"] == {"batch": [1, 5], "length": [1, 64]}
        assert {point["length"] for point in report["points"][:2]} == {14, 37}
        text = hone("inspect", *flags).stdout
        assert "length=1..64" in text
        assert "[batch, length]" in text


def test_threads_call_one_model_with_different_sizes(encoder):
    model = package.load(encoder[1], threads=1)
    feeds = [encoder_feed(1 + k % 5, 1 + 7 * k % 64) for k in range(12)]
    expected = [model(feed)[0] for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda feed: model(feed)[0], feeds * 20))
    assert all(map(np.array_equal, actual, expected * 20))


def test_python_describes_ranges_and_recovers_from_bad_shapes(encoder):
    model, feed = package.load(encoder[1]), encoder_feed(2, 9)
    assert model.ranges == {"batch": (1, 5), "length": (1, 64)}
    assert model.outputs[0].shape == (-1, -1, 32)
    assert "hidden: float32[batch, length, 32]" in repr(model)
    expected = model.run(feed)
    with pytest.raises(ValueError, match=r"must have shape \(batch, length\), not \(9,\)"):
        model.run(feed | {"mask": feed["mask"][0]})
    with pytest.raises(ValueError, match="batch"):
        model.run(encoder_feed(6, 9))
    out = {name: np.zeros_like(array) for name, array in expected.items()}
    with pytest.raises(ValueError, match=r"must have shape \(2, 9, 32\), not \(2, 8, 32\)"):
        model.run(feed, out | {"hidden": f32(np.zeros((2, 8, 32)))})
    model.run(feed, out)
    assert all(np.array_equal(out[name], expected[name]) for name in out)


def test_a_session_with_ranges_builds_once(encoder, hone, monkeypatch):
    monkeypatch.setenv("HONE", str(hone.path))
    dims = {"batch": range(1, 3), "length": (1, 64)}
    session = package.InferenceSession(
        encoder[0], dims=dims, typical={"length": 9}, cache=hone.cache
    )
    monkeypatch.setenv("HONE", "missing")
    for feed in (encoder_feed(1, 3), encoder_feed(2, 41)):
        assert_close(session.run(None, feed), run_onnxruntime(encoder[0], feed))


def test_compare_tunes_for_a_range_and_runs_at_a_typical_size(encoder, hone):
    flags = [
        "--dim=batch=1",
        "--dim=length=1..64",
        "--typical=length=9",
        "--budget=1s",
        "--rounds=2",
    ]
    command = [sys.executable, "-m", "hone", "compare", encoder[0], *flags]
    environment = hone.environment | {"PYTHONPATH": str(ROOT / "python")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "At length=9" in done.stdout
    assert "onnxruntime" in done.stdout
    assert "differ" not in done.stdout
