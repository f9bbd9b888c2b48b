"""`hone run` and `hone verify`."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from nets import Net, assert_close, i64, input_flags, run

VALUE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture(scope="module")
def negator(module_hone):
    net = Net()
    net.outputs(net.op("Neg", net.input(value=VALUE, name="x"), out="y"))
    module_hone("compile", net.save(module_hone.folder), "-o", "net.so")
    return module_hone.folder / "net.so"


def negate(hone, library, file, status=0):
    folder = file.with_name("out")
    done = hone("run", library, "--input", f"x={file}", "--output-dir", folder, status=status)
    assert folder.exists() == (status == 0)
    return np.load(folder / "y.npy") if status == 0 else done.stderr


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(("order", "dtype"), [("C", "<f4"), ("F", "<f4"), ("F", ">f4")])
def test_npy_files_are_read_in_any_order(negator, order, dtype, version, hone):
    with open(hone.folder / "x.npy", "wb") as file:
        np.lib.format.write_array(file, VALUE.astype(dtype, order), (version, 0))
    np.testing.assert_array_equal(negate(hone, negator, hone.folder / "x.npy"), -VALUE)


def test_onnx_tensors_are_read(negator, hone):
    onnx.save_tensor(numpy_helper.from_array(VALUE), str(hone.folder / "x.pb"))
    np.testing.assert_array_equal(negate(hone, negator, hone.folder / "x.pb"), -VALUE)


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        (VALUE.astype(float), 'float64 [2,3,4], but input "x" is float32 [2,3,4]'),
        (VALUE.T, 'float32 [4,3,2], but input "x" is float32 [2,3,4]'),
        (np.array(["a"]), 'the type "<U1"'),
        (np.zeros(2, "i4,f4"), "records"),
    ],
)
def test_a_mismatched_input_is_named(negator, value, phrase, hone):
    np.save(hone.folder / "x.npy", value)
    assert phrase in negate(hone, negator, hone.folder / "x.npy", status=2)


@pytest.mark.parametrize(("kept", "phrase"), [(0, "empty"), (40, "truncated"), (-1, "truncated")])
def test_a_cut_input_is_refused(negator, kept, phrase, hone):
    file = hone.folder / "x.npy"
    np.save(file, VALUE)
    file.write_bytes(file.read_bytes()[:kept])
    assert phrase in negate(hone, negator, file, status=2)


def test_missing_unknown_and_repeated_inputs_are_named(negator, hone):
    given = input_flags(hone.folder, {"x": VALUE})
    for flags, phrase in (
        ([], 'input "x" (float32 [2,3,4]) is not given'),
        (["--input", "z=z.npy"], 'the inputs are: "x"'),
        (given * 2, '"x" is given twice'),
    ):
        assert phrase in hone("run", negator, *flags, "--output-dir", hone.folder, status=2).stderr


def test_any_output_name_gives_its_own_file_inside_the_folder(hone):
    net = Net()
    x = net.op("Add", net.input(3, name="a"), net.input(3, name="a=b"))
    names = ["../up", "/root", "..", "%2Froot", "line\nbreak", "é" * 200, "é" * 201]
    net.outputs(*(net.op("Add", x, net.normal(3), out=name) for name in names))
    hone("compile", net.save(hone.folder), "-o", "net.so")
    assert_close(run(hone, net.feed), net.expected())
    files = {file.name for file in (hone.folder / "out").iterdir()}
    assert len(files) == len(names)
    assert {"%2E.%2Fup.npy", "%2Froot.npy", "%252Froot.npy"} < files


def embedder(seed=0):
    net = Net(seed=seed)
    ids = net.input(value=i64([[0, 49, 7]]), name="ids", declared=["batch", 3])
    rows = net.op("Relu", net.op("Gather", net.normal(50, 40), ids), out="rows")
    return net.outputs(net.op("Tanh", net.op("MatMul", rows, net.normal(40, 9), out="scores")))


def test_an_index_out_of_range_is_an_error(hone):
    hone("compile", embedder().save(hone.folder), "-o", "net.so", "--dim", "batch=1")
    flags = input_flags(hone.folder, {"ids": i64([[0, 50, 7]])})
    done = hone("run", "net.so", *flags, "--output-dir", hone.folder / "out", status=2)
    assert "ids" in done.stderr and "50" in done.stderr


def test_verify_takes_sizes_and_cuts_from_the_library(hone):
    net = embedder()
    model = net.save(hone.folder)
    hone("compile", model, "-o", "net.so", "--dim", "batch=1", "--outputs", "scores")
    for flags in ([], input_flags(hone.folder, net.feed)):
        report = hone.json("verify", "net.so", model, *flags)
        assert report["matches"] and [output["name"] for output in report["outputs"]] == ["scores"]


def test_verify_finds_a_library_with_other_weights(hone):
    hone(
        "compile",
        embedder().save(hone.folder),
        "-o",
        "net.so",
        "--dim",
        "batch=2",
        "--outputs",
        "scores,rows",
    )
    done = hone("verify", "net.so", embedder(seed=1).save(hone.folder), status=1)
    assert 'first tensor that diverges is "rows"' in done.stderr
    assert "other weights" in done.stderr


def test_verify_traces_a_divergence_to_a_tensor_inside(hone):
    net = Net()
    exact = net.op("Neg", net.op("Abs", net.op("Floor", net.input(16, 40))))
    # The optimiser scales the sum, not each term, which rounds differently.
    scaled = net.op("Mul", net.input(16, 96), np.float32(0.3))
    x = net.op("Add", net.op("MatMul", scaled, net.normal(96, 40), out="product"), exact)
    for kind in ("Neg", "Abs", "Sqrt", "Neg"):
        x = net.op(kind, x)
    model = net.outputs(x).save(hone.folder)
    hone("compile", model, "-o", "net.so")
    report = hone.json("verify", "net.so", model, "--tolerance", "1e-12", status=1)
    assert report["first_divergence"] == "product"


def test_verify_refuses_an_unrelated_model(negator, hone):
    assert (
        "cannot be compared"
        in hone("verify", negator, embedder().save(hone.folder), status=2).stderr
    )
