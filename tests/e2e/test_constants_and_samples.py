"""--constant and --samples."""

import numpy as np
import pytest

import hone as package
from nets import Net, assert_close
from ranged_nets import styled


@pytest.fixture
def net(hone):
    made = styled()
    made.save(hone.folder)
    np.save(hone.folder / "style=a.npy", made.feed["style"])
    return made


def compile_net(hone, *flags, **options):
    return hone("compile", "net.onnx", "-o", "net.so", *flags, **options)


def test_constants_replace_inputs_and_fold_their_branches(net, hone):
    flags = ["--constant", "sr=16", "--constant", "style=style=a.npy"]
    compile_net(hone, *flags)
    model = package.load(hone.folder / "net.so")
    assert [tensor.name for tensor in model.inputs] == ["x"]
    assert not model.info["has_control_flow"]
    assert_close([model(net.feed["x"])], net.expected())
    assert hone.json("verify", "net.so", "net.onnx", *flags)["matches"]
    assert "--constant" in hone("verify", "net.so", "net.onnx", status=2).stderr


@pytest.mark.parametrize(
    ("binding", "phrase"),
    [
        ("rate=16", 'no input named "rate"'),
        ("sr=1.5", "cannot hold"),
        ("sr", "a number or an existing file"),
        ("style=missing.npy", "a number or an existing file"),
        ("style=net.onnx", "neither a NumPy"),
        ("sr=style=a.npy", "gives float32"),
        ("x=style=a.npy", "gives the shape"),
    ],
)
def test_a_bad_constant_is_explained(binding, phrase, net, hone):
    assert phrase in compile_net(hone, "--constant", binding, status=2).stderr


def test_a_number_does_not_fill_a_huge_input(hone):
    net = Net()
    net.outputs(net.op("Relu", net.input(1, name="x", declared=[2**32]))).save(hone.folder)
    assert "too large to fill" in compile_net(hone, "--constant", "x=1", status=2).stderr


def test_samples_give_the_typical_sizes_and_the_inputs_to_verify(net, hone):
    folder = hone.folder / "requests"
    folder.mkdir()
    np.savez(folder / "a.npz", **net.feed | {"x": net.normal(3, 8)})
    np.savez_compressed(folder / "b.npz", **net.feed | {"x": net.normal(70, 8)})
    (folder / "._a.npz").write_bytes(b"from macOS")
    (folder / "notes.txt").write_text("two requests")
    compile_net(hone, "--samples", folder)
    assert {point["rows"] for point in hone.json("inspect", "net.so")["points"][:2]} == {3, 70}
    report = hone.json("verify", "net.so", "net.onnx", "--samples", "requests")
    assert [(check["sample"], check["sizes"]) for check in report["by_sizes"]] == [
        ("requests/a.npz", {"rows": 3}),
        ("requests/b.npz", {"rows": 70}),
    ]


def test_a_bad_sample_is_named_and_none_is_overwritten(net, hone):
    def refusal(path="s.npz"):
        return compile_net(hone, "--samples", path, status=2).stderr

    file = hone.folder / "s.npz"
    np.savez(file, x=net.feed["x"])
    assert 's.npz lacks the input "style"' in refusal()
    np.savez(file, net.feed["x"])
    assert 's.npz: there is no input named "arr_0"' in refusal()
    np.savez(file, **net.feed | {"x": net.normal(3, 9)})
    assert "does not fit" in refusal()
    np.savez(file, **net.feed)
    whole = file.read_bytes()
    assert (
        "--samples" in hone("compile", "net.onnx", "-o", file, "--samples", file, status=2).stderr
    )
    file.write_bytes(whole.replace(net.feed["x"].tobytes(), (-net.feed["x"]).tobytes()))
    assert "damaged" in refusal()
    for cut in (whole[:300], b""):
        file.write_bytes(cut)
        assert "not an .npz file" in refusal()
    assert "not an .npz file" in refusal("style=a.npy")
    (hone.folder / "empty").mkdir()
    assert "holds no .npz" in refusal("empty")


def test_python_takes_arrays_for_both(net, hone, monkeypatch):
    monkeypatch.setenv("HONE", str(hone.path))
    model = package.compile(
        hone.folder / "net.onnx",
        dims={"rows": (1, None)},
        constants={"sr": 16, "style": net.feed["style"]},
        samples=[{"x": net.normal(33, 8)}],
        cache=hone.cache,
    )
    assert model.info["points"][0] == {"rows": 33}
    assert_close([model(net.feed["x"])], net.expected())
