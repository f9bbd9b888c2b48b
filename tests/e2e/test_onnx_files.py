"""Model files as they come, good and bad."""

import pickle
import zipfile

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from nets import Net, assert_close, check, f32, i64, run

ONE_SIDE_FILE = {"save_as_external_data": True, "size_threshold": 0, "location": "net.data"}


def layers(declared=None):
    net = Net()
    x = net.input(2, 6, name="x", declared=declared)
    hidden = net.op("Relu", net.op("MatMul", x, net.normal(6, 5), name="first"), out="hidden")
    return net.outputs(net.op("MatMul", hidden, net.normal(5, 3), out="y"))


def assert_refused(hone, model, *phrases, flags=()):
    message = hone("compile", model, "-o", "net.so", *flags, status=2).stderr
    for phrase in (model.name, *phrases):
        assert phrase in message
    assert not (hone.folder / "net.so").exists() and not (hone.folder / "net.h").exists()
    return message


@pytest.mark.parametrize("in_one_file", [True, False])
def test_weights_may_be_in_side_files_behind_symbolic_links(in_one_file, hone):
    net, blobs, snapshot = layers(), hone.folder / "blobs", hone.folder / "snap shot é"
    blobs.mkdir()
    snapshot.mkdir()
    net.save(snapshot, **ONE_SIDE_FILE, all_tensors_to_one_file=in_one_file)
    for k, file in enumerate(list(snapshot.iterdir())):
        file.rename(blobs / str(k))
        file.symlink_to(f"../blobs/{k}")
    hone("compile", snapshot / "net.onnx", "-o", "net.so")
    assert_close(run(hone, net.feed), net.expected())


@pytest.mark.parametrize("layout", ["within", "linked folder", "every entry linked"])
def test_links_that_stay_with_the_model_are_followed(layout, hone):
    net, real, view = layers(), hone.folder / "real", hone.folder / "view"
    (real / "sub").mkdir(parents=True)
    model = net.save(real, **ONE_SIDE_FILE | {"location": "sub/net.data"})
    if layout == "within":
        (real / "sub").rename(real / "other")
        (real / "sub").symlink_to(real / "other")
    elif layout == "linked folder":
        view.symlink_to("real")
    else:
        view.mkdir()
        for entry in real.iterdir():
            (view / entry.name).symlink_to(entry)
    hone("compile", model if layout == "within" else view / model.name, "-o", "net.so")
    assert_close(run(hone, net.feed), layers().expected())


@pytest.mark.parametrize("model_is_link", [False, True])
@pytest.mark.parametrize("link", ["sub/net.data", "sub"])
def test_a_link_out_of_the_folder_is_refused(link, model_is_link, hone):
    # Its name starts with that of the model's folder.
    folder, private = hone.folder / "model", hone.folder / "model-private"
    (folder / "sub").mkdir(parents=True)
    private.mkdir()
    model = layers().save(folder, **ONE_SIDE_FILE | {"location": "sub/net.data"})
    (folder / link).symlink_to((folder / link).rename(private / "secret"))
    if model_is_link:
        model.symlink_to(model.rename(hone.folder / "blob"))
    assert_refused(hone, model, '"sub/net.data"', "link out of the model's folder", "secret")
    assert "link out of" in hone("inspect", model, status=2).stderr


def test_nodes_may_be_out_of_order_and_inputs_unused(hone):
    net = layers()
    net.input(4, name="unused")
    expected = net.expected()
    net.graph.node.reverse()
    check(hone, net, expected=expected)


def test_constants_may_be_typed_lists_or_sparse(hone):
    net = Net()
    net.graph.initializer.append(helper.make_tensor("w", TensorProto.INT8, [2], [-3, 4]))
    values, places = numpy_helper.from_array(f32([7]), "s"), numpy_helper.from_array(i64([1]))
    net.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2]))
    x = net.input(value=f32([1, 2]))
    net.outputs(net.op("Sum", x, "s", net.op("Cast", "w", to=TensorProto.FLOAT)))
    check(hone, net, expected=[f32([-2, 13])])


@pytest.mark.parametrize("size", [-1, None, "?"])
def test_an_unnamed_size_is_bound_by_position(size, hone):
    net = layers([size, 6])
    for flags in ([], ["--shape", "x=2x6"], ["--dim", "x:0=2"]):
        check(hone, net, *flags, expected=layers().expected())


@pytest.mark.parametrize(
    ("flags", "phrases"),
    [
        (["--dim", "rose=2"], ['no input has a size named "rose"', '"rows"']),
        (["--shape", "z=2x6"], ['no input named "z"', '"x"']),
        (["--shape", "x=2x7"], ["[2,7] does not fit", "[rows,6]"]),
        (["--shape", "x=2x6", "--dim", "rows=3"], ["given as both 3 and 2"]),
        (["--shape", "x=2x6..7"], ["[2,6..7] does not fit"]),
        (["--shape", "x=1..2x6", "--dim", "rows=1..3"], ["given as both 1..3 and 1..2"]),
        (["--dim", "rows=1..8", "--typical", "rows=4,9"], ["9 is outside the range", "1..8"]),
        (["--dim", "rows=1..8", "--typical", "rose=4"], ['no size named "rose"', '"rows"']),
        (["--dim", "rows=1..99999999999"], ["over the limit"]),
        (["--dim", "rows=99999999999"], ["over the limit"]),
        (["--dim", "rows=2", "--outputs", "hiden"], ['no tensor named "hiden"']),
    ],
)
def test_flags_that_do_not_fit_the_model_are_refused(flags, phrases, hone):
    assert_refused(hone, layers(["rows", 6]).save(hone.folder), *phrases, flags=flags)


@pytest.mark.parametrize("binding", ["rows", "rows=", "rows=-1", "rows=2x", "rows=5..2", "=2"])
def test_a_malformed_size_is_refused(binding, hone):
    done = hone(
        "compile", layers(["rows", 6]).save(hone.folder), "-o", "net.so", "--dim", binding, status=2
    )
    assert f'"{binding}"' in done.stderr


def test_all_unsupported_operators_are_listed_with_a_cut_that_works(hone):
    net = layers()
    found = net.op("Find", net.op("Relu", "y", out="a,b"), name="finder", domain="vendor")
    net.graph.ClearField("output")
    net.outputs(net.op("StringSplit", found), net.op("Magic", "y", domain="vendor"))
    model = net.save(hone.folder)
    assert_refused(hone, model, "StringSplit, vendor.Find, vendor.Magic", '"finder"')
    assert_refused(hone, model, "--outputs y,a,b")
    assert "--outputs y,a,b" in hone("inspect", model).stdout
    hone("compile", model, "-o", "net.so", "--outputs", "y,a,b")
    (y,) = layers().expected()
    assert_close(run(hone, net.feed), [y, np.maximum(y, 0)])


def test_a_suggested_cut_comes_before_the_graph_fans_out(hone):
    net = layers()
    net.graph.ClearField("output")
    columns = [net.op("Gather", "y", i64(k % 3), axis=1) for k in range(9)]
    net.outputs(*(net.op("Find", column, domain="vendor") for column in columns))
    assert assert_refused(hone, net.save(hone.folder)).endswith("--outputs y\n")


def test_a_rank_that_depends_on_data_is_refused(hone):
    net = layers()
    target = net.input(value=i64([6]), name="target", declared=["rank"])
    net.outputs(net.op("Reshape", "y", target, name="flatten"))
    assert_refused(hone, net.save(hone.folder), '"flatten"', "--dim rank=")


def test_a_pytorch_checkpoint_is_named(hone):
    with zipfile.ZipFile(hone.folder / "net.pt", "w") as archive:
        archive.writestr("net/data.pkl", pickle.dumps({}))
    assert_refused(hone, hone.folder / "net.pt", "PyTorch checkpoint", "torch.onnx.export")


def test_a_short_or_missing_weights_file_is_refused(hone):
    model, weights = layers().save(hone.folder, **ONE_SIDE_FILE), hone.folder / "net.data"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert_refused(hone, model, '"net.data" is too short')
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert_refused(hone, model, '"net.data"', "Git LFS")
    weights.unlink()
    assert_refused(hone, model, '"net.data" is missing')


@pytest.mark.parametrize("cause", ["absolute", "climbs out"])
def test_weights_outside_the_folder_are_refused(cause, hone):
    (hone.folder / "inside").mkdir()
    (hone.folder / "outside").write_bytes(bytes(1000))
    model = layers().model()
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    location = str(hone.folder / "outside") if cause == "absolute" else "a/../../outside"
    weight.external_data.add(key="location", value=location)
    (hone.folder / "inside/net.onnx").write_bytes(model.SerializeToString())
    assert_refused(hone, hone.folder / "inside/net.onnx", location, cause)


@pytest.mark.parametrize(
    ("kind", "operands", "attributes", "phrase"),
    [
        ("Add", ["y", "x"], {}, "[2,3] and [2,6] do not broadcast"),
        ("Add", ["y", i64(1)], {}, "is int64, but must be float32"),
        ("Add", ["y", "z"], {}, "cycle"),
        ("Add", ["y", "ghost\x1b"], {}, '"ghost\\x1b" is not an input'),
        ("Add", ["y", "y", "y"], {}, "takes at most 2"),
        ("MatMul", ["y", "x"], {}, "cannot multiply the shapes [2,3] and [2,6]"),
        ("Softmax", ["y"], {"axis": 2}, "axis 2 is out of range"),
        ("Softmax", ["y"], {"dim": 0}, 'unknown attribute "dim"'),
        ("Softmax", ["y"], {"axis": 1.0}, "must hold integers"),
        ("Gather", ["y", i64([2])], {}, "index 2 is outside [-2, 1]"),
        ("Reshape", ["y", i64([4, -1])], {}, "cannot reshape [2,3] to [4,-1]"),
        ("Reshape", ["y", i64([6] + [1] * 16)], {}, "rank 17 is over the limit of 16"),
        ("Expand", ["y", i64([2**31, 2, 3])], {}, "over the limit of 32 GiB"),
        ("Cast", ["y"], {"to": TensorProto.STRING}, "the type string is not supported"),
    ],
)
def test_a_bad_node_is_named_with_the_cause(kind, operands, attributes, phrase, hone):
    net = layers()
    net.outputs(net.op(kind, *operands, name="culprit", out="z", **attributes))
    assert_refused(hone, net.save(hone.folder), f'node "culprit" ({kind})', phrase)


def test_a_newer_opset_is_refused(hone):
    net = layers()
    net.opset = 99
    assert_refused(hone, net.save(hone.folder), "opset 99")


def test_a_function_that_calls_itself_is_refused(hone):
    net = layers()
    call = helper.make_node("F", ["x"], ["y"], domain="my")
    net.functions = [helper.make_function("my", "F", ["x"], ["y"], [call], [])]
    assert_refused(
        hone, net.outputs(net.op("F", "y", domain="my")).save(hone.folder), "limit of 32 levels"
    )


def test_an_endless_loop_is_refused(hone):
    net = layers()
    trip, go, value = (helper.make_empty_tensor_value_info(name) for name in ("i", "go", "v"))
    body = helper.make_graph([], "body", [trip, go, value], [go, value])
    net.outputs(net.op("Loop", "", np.array(True), "y", body=body))
    assert_refused(hone, net.save(hone.folder), "the loop never ends")


def test_inspect_needs_neither_sizes_nor_weights(hone):
    model = layers(["rows", 6]).save(hone.folder, **ONE_SIDE_FILE)
    (hone.folder / "net.data").unlink()
    assert "rows" in str(hone.json("inspect", model)["inputs"])
