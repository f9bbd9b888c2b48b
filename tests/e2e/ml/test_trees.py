"""Tree ensembles, beside ONNX Runtime and the libraries that trained them."""

import lightgbm
import numpy as np
import onnx
import onnxmltools
import onnxruntime
import pytest
import skl2onnx
import xgboost
from onnx import numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, pipeline, preprocessing

import hone as package
from nets import Net, assert_close, check, check_feeds, f32

ML = {"domain": "ai.onnx.ml"}
MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
TINY = np.finfo("f").smallest_subnormal
EDGES = [-np.inf, -1.5, -TINY, -0.0, 0.0, TINY, 0.1, 1.0, 2.0, np.inf]
FEATURES = 6


class MlNet(Net):
    version = 3

    def model(self):
        model = super().model()
        next(o for o in model.opset_import if o.domain == "ai.onnx.ml").version = self.version
        return model


def table(rng, rows, missing):
    """The last feature is one of 45 categories, and the one before it has few values."""
    x = rng.standard_normal((rows, FEATURES)).astype("f")
    x[:, -1], x[:, -2] = rng.integers(0, 45, rows), rng.integers(-2, 3, rows)
    y = x[:, 0] * x[:, 1] + np.sin(x[:, -1] * 7) + x[:, -2] / 2
    if missing:
        x[rng.random(x.shape) < 0.1] = np.nan
    return x, y


def by_xgboost(is_classifier, x, y):
    kind = xgboost.XGBClassifier if is_classifier else xgboost.XGBRegressor
    fitted = kind(n_estimators=11, max_depth=5, n_jobs=1).fit(x, y)
    types = [("X", FloatTensorType([None, FEATURES]))]
    return fitted, onnxmltools.convert_xgboost(fitted, initial_types=types)


def by_lightgbm(is_classifier, x, y):
    kind = lightgbm.LGBMClassifier if is_classifier else lightgbm.LGBMRegressor
    fitted = kind(n_estimators=11, min_data_per_group=5, n_jobs=1, verbose=-1)
    fitted.fit(x, y, categorical_feature=[FEATURES - 1])
    types = [("X", FloatTensorType([None, FEATURES]))]
    return fitted, onnxmltools.convert_lightgbm(fitted, initial_types=types)


def by_forest(is_classifier, x, y):
    kind = ensemble.RandomForestClassifier if is_classifier else ensemble.RandomForestRegressor
    fitted = kind(7, random_state=0).fit(x, y)
    return fitted, skl2onnx.to_onnx(fitted, x[:1])


def by_pipeline(is_classifier, x, y):
    kind = getattr(ensemble, f"GradientBoosting{'Classifier' if is_classifier else 'Regressor'}")
    steps = impute.SimpleImputer(), preprocessing.StandardScaler(), kind(n_estimators=11)
    fitted = pipeline.make_pipeline(*steps).fit(x, y)
    return fitted, skl2onnx.to_onnx(fitted, x[:1])


def on_thresholds(model, rows, rng):
    """Rows of which each feature is a threshold, or the float beside one."""
    node = next(node for node in model.graph.node if node.op_type.startswith("TreeEnsemble"))
    lists = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    is_split = np.array(lists["nodes_modes"]) != b"LEAF"
    features, values = np.array(lists["nodes_featureids"]), f32(lists["nodes_values"])
    x = rows.copy()
    for feature in range(FEATURES - 1):
        choices = values[is_split & (features == feature) & (np.abs(values) < 1e30)]
        if choices.size:
            x[:, feature] = rng.choice(choices, len(x))
    x[:, :-1] = np.nextafter(x[:, :-1], x[:, :-1] + f32(rng.integers(-1, 2, x[:, :-1].shape)))
    return x


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.usefixtures("python_environment")
@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("train", [by_xgboost, by_lightgbm, by_forest, by_pipeline])
def test_trained_models(train, classes, hone):
    rng = np.random.default_rng(classes)
    x, y = table(rng, 900, missing=train is not by_forest)
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    fitted, model = train(bool(classes), x[:600], y[:600])
    onnx.save(model, path := hone.folder / "net.onnx")
    hone("compile", path, "-o", "net.so")
    library = package.load(hone.folder / "net.so")
    peer = onnxruntime.InferenceSession(path)

    def scores(outputs):
        values = outputs[-1]
        return f32([[*row.values()] for row in values]) if isinstance(values, list) else values

    edges = on_thresholds(model, x[600:], rng)
    for rows in (x[600:], edges, x[:1], x[:19]):
        outputs, expected = [*library.run({"X": rows}).values()], peer.run(None, {"X": rows})
        assert_close(outputs, [*expected[:-1], scores(expected)], 1e-5)
        # The others have thresholds or a scaler in float64, which their files round.
        if rows is edges and train in (by_lightgbm, by_pipeline):
            continue
        own = fitted.predict_proba(rows) if classes else fitted.predict(rows)[:, None]
        agrees = np.isclose(outputs[-1], own, atol=1e-5).all(axis=1)
        # A whole number may be scaled onto the threshold between its neighbours.
        assert agrees.mean() >= (0.98 if train is by_pipeline else 1)
        is_clear = agrees & (np.ptp(np.sort(own)[:, -2:], axis=1) > 1e-5)
        if classes:
            np.testing.assert_array_equal(outputs[0][is_clear], fitted.predict(rows)[is_clear])


def random_trees(rng, targets, votes, dtype="f"):
    """Lopsided trees of every mode, on values that rows hit exactly."""
    nodes, weights = [], []

    def grow(tree, first, depth):
        index, number = len(nodes), len(nodes) - first
        nodes.append([tree, number, "LEAF", 0, 0.0, 0, 0, 0])
        if depth and rng.random() < 0.8:
            split = [str(rng.choice(MODES)), rng.integers(3), rng.choice(EDGES), rng.integers(2)]
            nodes[index][2:] = *split, grow(tree, first, depth - 1), grow(tree, first, depth // 2)
        else:
            chosen = rng.choice(targets, votes, False) if votes else [tree % targets]
            weights.extend((tree, number, target, rng.normal()) for target in chosen)
        return number

    for tree in range(14):
        grow(tree, len(nodes), 9)
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids"
    names = [f"nodes_{name}" for name in [*names.split(), "falsenodeids"]]
    names += [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    lists = {name: np.array(column).tolist() for name, column in zip(names, columns, strict=True)}
    for name in ("nodes_values", "target_weights") if dtype == "d" else ():
        lists[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(lists.pop(name)))
    return lists | {"n_targets": targets}


def edge_rows(rng, rows, dtype="f"):
    x = rng.choice([*EDGES, np.nan], (rows, 3)).astype(dtype)
    return np.where(rng.random(x.shape) < 0.2, np.nextafter(x, np.array(9, dtype)), x)


@pytest.mark.parametrize(
    ("aggregate", "targets", "votes", "dtype", "transform"),
    [
        ("SUM", 1, 1, "f", "NONE"),
        ("SUM", 4, 0, "d", "SOFTMAX"),
        ("AVERAGE", 11, 3, "f", "LOGISTIC"),
        ("MIN", 20, 1, "f", "NONE"),
        ("MAX", 3, 0, "d", "NONE"),
    ],
)
def test_every_mode_and_aggregate(aggregate, targets, votes, dtype, transform, hone):
    net = MlNet(seed=targets)
    x = net.input(name="x", value=edge_rows(net.rng, 700, dtype), declared=["rows", 3])
    trees = random_trees(net.rng, targets, votes, dtype)
    trees |= {"aggregate_function": aggregate, "post_transform": transform}
    net.outputs(net.op("TreeEnsembleRegressor", x, **trees, **ML))
    check_feeds(hone, net, [{"x": edge_rows(net.rng, rows, dtype)} for rows in (1, 9, 65)])


def stump(**changes):
    return {
        "n_targets": 1,
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
    } | changes


@pytest.mark.parametrize("mode", MODES[:4])
@pytest.mark.parametrize("threshold", [0.1, 0.7])
def test_a_double_threshold_is_not_rounded_past_a_row(mode, threshold, hone):
    net = MlNet()
    rows = np.nextafter(f32(threshold), f32([[0], [threshold], [1]]))
    trees = stump(nodes_modes=[mode, "LEAF", "LEAF"], nodes_values=None)
    trees["nodes_values_as_tensor"] = numpy_helper.from_array(np.array([threshold, 0, 0]))
    net.outputs(net.op("TreeEnsembleRegressor", net.input(value=rows), **trees, **ML))
    passes = (rows.astype(float) < threshold) == ("_L" in mode)
    check(hone, net, expected=[f32(np.where(passes, 1, 2))])


def test_sets_of_many_members(hone):
    net = MlNet()
    net.version = 5
    rows = f32([*range(-3, 130), np.nan, 0.5])[:, None]
    members = [*range(0, 120, 2), np.nan, 1, 121, np.nan]
    trees = {
        "n_targets": 2,
        "tree_roots": [0],
        "nodes_featureids": [0, 0],
        "nodes_modes": numpy_helper.from_array(np.uint8([6, 6])),
        "nodes_splits": numpy_helper.from_array(f32([0, 0])),
        "membership_values": numpy_helper.from_array(f32(members)),
        "nodes_missing_value_tracks_true": [0, 1],
        "nodes_truenodeids": [0, 1],
        "nodes_trueleafs": [1, 1],
        "nodes_falsenodeids": [1, 2],
        "nodes_falseleafs": [0, 1],
        "leaf_targetids": [0, 1, 0],
        "leaf_weights": numpy_helper.from_array(f32([1, 2, 4])),
    }
    net.outputs(net.op("TreeEnsemble", net.input(value=rows), **trees, **ML))
    first, second = np.isin(rows, members[:60]), np.isin(rows, [1, 121]) | np.isnan(rows)
    expected = np.where(first, [1, 0], np.where(second, [0, 2], [4, 0]))
    check(hone, net, expected=[f32(expected)])


def test_it_tunes_and_verifies_behind_a_network(hone):
    net = MlNet()
    x = net.op("MatMul", net.input(90, 8, declared=["rows", 8]), net.normal(8, 3))
    net.outputs(net.op("TreeEnsembleRegressor", x, **random_trees(net.rng, 2, 0), **ML))
    check(hone, net, "--trials", 24, "--dim", "rows=1..200", command="tune")
    assert hone.json("verify", "net.so", "net.onnx")["matches"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "tree 0 has a cycle"),
        ({"nodes_falsenodeids": [7, 0, 0]}, "tree 0 lacks its node 7"),
        ({"nodes_featureids": [3, 0, 0]}, "tests the feature 3, but the input has the shape"),
        ({"nodes_featureids": [-1, 0, 0]}, "tests the feature -1"),
        ({"nodes_nodeids": [0, 1, 1]}, "has the node 1 twice"),
        ({"nodes_values": [0.5]}, "nodes_values has 1 entries, but nodes_treeids has 3"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, 'unknown mode "BRANCH"'),
        ({"target_ids": [0, 1]}, "the target or class 1, but there are 1"),
        ({"base_values": [1.0, 2.0]}, "base_values has 2 entries"),
    ],
)
def test_malformed_trees_are_refused(changes, message, hone):
    net = MlNet()
    net.outputs(net.op("TreeEnsembleRegressor", net.input(2, 3), **stump(**changes), **ML))
    result = hone("compile", net.save(hone.folder), "-o", "net.so", status=None)
    assert result.returncode > 0
    assert message in result.stderr


def test_a_gpu_is_refused(hone):
    net = MlNet()
    net.outputs(net.op("TreeEnsembleRegressor", net.input(2, 3), **stump(), **ML))
    path = net.save(hone.folder)
    result = hone("compile", path, "-o", "net.so", "--target", "cuda:sm_80", status=None)
    assert "only for CPUs" in result.stderr
