"""Trees, labels and state with a server."""

import numpy as np
import pytest
import skl2onnx
from sklearn import ensemble

import hone as package
from nets import Net


@pytest.fixture
def forest(tmp_path):
    """A fitted classifier with string labels, its rows and its file."""
    rows = np.random.default_rng(0).standard_normal((200, 4), np.float32)
    labels = np.array(["fig", "pear", "plum"])[rows[:, :3].argmax(1)]
    fitted = ensemble.RandomForestClassifier(5, random_state=0).fit(rows, labels)
    path = tmp_path / "forest.onnx"
    path.write_bytes(skl2onnx.to_onnx(fitted, rows[:1]).SerializeToString())
    return fitted, rows, path


def test_a_forest_keeps_its_labels(cluster, forest, tmp_path):
    fitted, rows, path = forest
    cluster.start_server()
    cluster.start_worker()
    cluster.client("tune", path, "-o", tmp_path / "forest.so", "--trials", 8)
    model = package.load(tmp_path / "forest.so")
    positions, probabilities = model(rows)
    assert [model.info["class_labels"][k] for k in positions] == list(fitted.predict(rows))
    np.testing.assert_allclose(probabilities, fitted.predict_proba(rows), atol=1e-6)


def test_a_gpu_refuses_a_forest_before_any_trial(cluster, forest, tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    cluster.start_server()
    cluster.start_worker("--target", "opencl")
    result = cluster.client("tune", forest[2], "-o", tmp_path / "forest.so", status=2)
    assert "tree ensembles are only for CPUs" in result.stderr
    assert cluster.json("cache", "stats")["trials"] == 0


def test_a_state_stays_in_the_context(cluster, tmp_path):
    net = Net()
    x = net.input(2, 8, name="x")
    total = net.op("Add", net.input(2, 8, name="total"), x)
    path = net.outputs(net.op("Neg", total), total).save(tmp_path)
    cluster.start_server()
    cluster.start_worker()
    flags = "--state", f"total={total}", "--trials", 4
    cluster.client("tune", path, "-o", tmp_path / "net.so", *flags)
    context = package.load(tmp_path / "net.so").context()
    for runs in (1, 2):
        np.testing.assert_array_equal(context(net.feed["x"]), -runs * net.feed["x"])
