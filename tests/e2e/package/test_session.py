"""hone.InferenceSession, and its store of libraries."""

import os
import pickle
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as errors

import hone as package
from hone import _store
from nets import assert_close
from support import one_matmul, run_onnxruntime, small_encoder

pytestmark = pytest.mark.usefixtures("python_environment")
X = {"x": np.ones((3, 96), "f")}


@pytest.fixture
def model(hone):
    return one_matmul(hone.folder / "m.onnx", rows="rows")


@pytest.fixture
def builds(capfd):
    """The number of builds since it was last called."""
    return lambda: capfd.readouterr().err.count("hone: compiling")


def described(args):
    return [(arg.name, arg.type, arg.shape) for arg in args]


def test_it_stands_in_for_onnxruntimes_with_one_library(hone, builds):
    source = small_encoder(hone.folder / "encoder.onnx")
    ours = package.InferenceSession(source, providers=["CPUExecutionProvider"])
    theirs = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    assert described(ours.get_inputs()) == described(theirs.get_inputs())
    assert [arg.name for arg in ours.get_outputs()] == ["hidden", "pooled"]
    ours.set_providers(["CPUExecutionProvider"])
    assert ours.get_providers() == theirs.get_providers()
    assert ours.get_provider_options() == theirs.get_provider_options()
    for length, names in ((5, None), (9, ["pooled"]), (2, [])):
        feed = {"tokens": np.arange(length).reshape(1, -1)}
        assert_close(ours.run(names, feed), theirs.run(names, feed))
    with pytest.raises(ValueError, match="100"):
        ours.run(None, {"tokens": np.full((1, 9), 100)})
    assert builds() == 1
    assert not hone.cache.exists()


@pytest.mark.parametrize("version", [None, 7])
def test_the_metadata_are_onnxruntimes(model, version):
    proto = onnx.load(model)
    proto.doc_string, proto.domain, proto.graph.doc_string = "A model", "org.example", "A graph"
    onnx.helper.set_model_props(proto, {"character": "字\n'\"", "empty": ""})
    if version:
        proto.model_version = version
    data = proto.SerializeToString()
    theirs = onnxruntime.InferenceSession(data).get_modelmeta()
    for name, value in vars(package.InferenceSession(data).get_modelmeta()).items():
        assert value == getattr(theirs, name)


def test_an_initializer_that_is_an_input_can_be_overridden(model, builds):
    proto = onnx.load(model)
    weights = proto.graph.initializer[0]
    proto.graph.input.append(onnx.helper.make_tensor_value_info(weights.name, 1, weights.dims))
    ours, theirs = (
        package.InferenceSession(proto),
        onnxruntime.InferenceSession(proto.SerializeToString()),
    )
    listed = described(ours.get_overridable_initializers())
    assert listed == described(theirs.get_overridable_initializers()) != []
    for feed in (X, X | {weights.name: np.full(weights.dims, 2, "f")}, X) * 2:
        assert_close(ours.run(None, feed), theirs.run(None, feed))
    assert builds() == 2


def test_errors_have_onnxruntimes_types_and_pythons(model, hone):
    session, stopped = package.InferenceSession(model), onnxruntime.RunOptions()
    stopped.terminate = True
    (hone.folder / "text.onnx").write_text("not a model")
    for call, kinds, phrase in (
        (lambda: session.run(None, {}), (errors.InvalidArgument, ValueError), "missing"),
        (lambda: session.run(["z"], X), (errors.InvalidArgument, ValueError), '"z"'),
        (
            lambda: session.run(None, {"x": np.ones((3, 96))}),
            (errors.InvalidArgument, TypeError),
            "float64",
        ),
        (lambda: session.run(None, X, stopped), (errors.Fail, package.HoneError), "terminate"),
        (lambda: package.InferenceSession("gone.onnx"), (errors.NoSuchFile, ValueError), "gone"),
        (
            lambda: package.InferenceSession(hone.folder / "text.onnx"),
            (errors.InvalidProtobuf, ValueError),
            "text.onnx",
        ),
        (
            lambda: package.InferenceSession(model, dims={"rose": 2}),
            (errors.Fail, ValueError),
            '"rows"',
        ),
    ):
        with pytest.raises(kinds[0], match=phrase) as caught:
            call()
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), kinds[1])


def test_runs_may_be_asynchronous_or_bound(model):
    session, (expected,) = package.InferenceSession(model), run_onnxruntime(model, X)
    answers = queue.Queue()
    session.run_async(None, X, lambda *answer: answers.put(answer), "mine")
    results, *rest = answers.get(timeout=60)
    assert_close(results, [expected])
    assert rest == ["mine", ""]
    session.run_async(None, {}, lambda *answer: answers.put(answer), None)
    assert "missing" in answers.get(timeout=60)[2]

    binding, y = session.io_binding(), np.zeros_like(expected)
    binding.bind_cpu_input("x", X["x"])
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_close([*binding.copy_outputs_to_cpu(), binding.get_outputs()[0].numpy()], [expected] * 2)
    binding.bind_input("x", "cpu", 0, np.float32, (3, 96), X["x"].ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(y.shape, np.float32)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert_close([y, value.numpy()], [expected] * 2)
    binding.bind_cpu_input("x", X["x"][:1])
    with pytest.raises(errors.InvalidArgument, match="its buffer"):
        session.run_with_iobinding(binding)


def test_bound_outputs_outlive_their_binding(model):
    session = package.InferenceSession(model)

    def infer(feed):
        binding = session.io_binding()
        binding.bind_cpu_input("x", feed["x"])
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()

    feeds = [{"x": X["x"] * factor} for factor in (1, 2, 3)]
    assert_close(list(map(infer, feeds)), [run_onnxruntime(model, feed)[0] for feed in feeds])


def test_the_threads_of_a_burst_end_once_it_is_over(model):
    session = package.InferenceSession(model, threads=5)
    count_threads = lambda: len(os.listdir("/proc/self/task"))  # noqa: E731
    library, before = session._model, count_threads()

    class Nested(dict):
        """Looks at `out` while its call holds a context, and starts another call then."""

        def __init__(self, depth):
            super().__init__(y=np.empty((3, 80), "f"))
            self.depth = depth

        def __getitem__(self, name):
            if self.depth > 0:
                library.run(X, Nested(self.depth - 1))
            return super().__getitem__(name)

    library.run(X, Nested(5))
    assert count_threads() >= before + 16
    for _ in range(100):
        session.run(None, X)
    assert count_threads() <= before + 4


@pytest.mark.parametrize("make", [onnxruntime.SessionOptions, package.SessionOptions])
def test_options_set_the_threads(make, model, hone):
    options = make()
    options.intra_op_num_threads = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    assert package.InferenceSession(model, options).get_session_options() is options
    (library,) = hone.folder.glob("cache.db-libraries/*.so")
    assert package.load(library).info["threads"] == 3


def test_a_built_library_needs_no_program(model, hone, monkeypatch):
    hone("compile", model, "-o", "m.so")
    monkeypatch.setenv("HONE", "missing")
    session = package.InferenceSession(hone.folder / "m.so")
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["rows", 96])]
    assert_close(session.run(None, X), run_onnxruntime(model, X))


def test_threads_and_processes_that_arrive_together_build_once(model, hone, builds):
    script = "import hone, sys; hone.InferenceSession(sys.argv[1])"
    children = [subprocess.Popen([sys.executable, "-c", script, model]) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        sessions = list(pool.map(package.InferenceSession, [model, model.read_bytes()] * 2))
    assert [child.wait() for child in children] == [0, 0]
    assert builds() == 1
    assert_close(sessions[3].run(None, X), run_onnxruntime(model, X))
    assert hone.json("cache", "stats")["libraries"] == 1


def test_tuning_reaches_the_next_session(model, hone, builds):
    package.InferenceSession(model)
    hone("tune", model, "-o", "m.so", "--trials", 6)
    for _ in range(2):
        package.InferenceSession(model)
    assert builds() == 2
    (library,) = hone.folder.glob("cache.db-libraries/*.so")
    assert "tuned" in {row["source"] for row in package.load(library).info["subgraphs"]}


def test_a_budget_is_spent_once(model, capfd):
    for _ in range(2):
        package.InferenceSession(model, budget="0.2s")
    assert capfd.readouterr().err == "hone: tuning m.onnx\n"


@pytest.mark.parametrize("side_file", [False, True])
def test_other_weights_under_the_same_name_and_time_get_another_library(
    hone, side_file, monkeypatch
):
    monkeypatch.setattr(_store, "_SETTLED_NANOSECONDS", 0)
    served, weights = hone.folder / "served.onnx", hone.folder / "sub/weights"
    weights.parent.mkdir()
    pairs = []
    for seed in (0, 1):
        source = one_matmul(hone.folder / f"{seed}.onnx", rows="rows", seed=seed)
        weights.write_bytes(b"")  # onnx.save would append
        onnx.save(
            onnx.load(source), served, save_as_external_data=side_file, location="sub/weights"
        )
        for path in (served, weights):
            os.utime(path, (0, 0))
        pairs.append((package.InferenceSession(served), source))
    served.unlink()
    for session, source in pairs:
        assert_close(session.run(None, X), run_onnxruntime(source, X))


def test_what_lies_behind_a_link_out_of_the_folder_is_refused(hone):
    (hone.folder / "in").mkdir()
    model, weights = one_matmul(hone.folder / "in/m.onnx", rows="rows"), hone.folder / "in/weights"
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights")
    weights.symlink_to(weights.rename(hone.folder / "secret"))
    with pytest.raises(ValueError, match="link out of"):
        package.InferenceSession(model)


def test_the_store_is_bounded_and_mends_itself(model, hone, builds):
    sessions = [
        package.InferenceSession(model, dims={"rows": rows}, store_bytes=1) for rows in (3, 4)
    ]
    (library,) = hone.folder.glob("cache.db-libraries/*.so")
    assert_close(sessions[0].run(None, X), run_onnxruntime(model, X))
    library.unlink()
    library.write_bytes(b"\x7fELF")
    package.InferenceSession(model, dims={"rows": 4})
    assert builds() == 3
    assert "Libraries of Python sessions: 1" in hone("cache", "stats").stdout
    assert hone.json("cache", "prune", "--libraries") == {"libraries_removed": 1}
    assert not library.exists()


def test_a_store_that_others_may_write_is_not_used(model, hone, capfd):
    package.InferenceSession(model)
    (hone.folder / "cache.db-libraries").chmod(0o777)
    capfd.readouterr()
    assert_close(package.InferenceSession(model).run(None, X), run_onnxruntime(model, X))
    assert "other users could put code there), so each start compiles" in capfd.readouterr().err
