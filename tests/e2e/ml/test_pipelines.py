"""The operators of ai.onnx.ml other than trees, and labels, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
import skl2onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn import compose, impute, linear_model, neural_network, preprocessing, svm
from sklearn.pipeline import make_pipeline

from hone import HoneError, InferenceSession, load
from nets import Net, assert_close, check, check_feeds, f32, i64

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
NAMES = ["pear", "äpfel", "fig"]
SVC = {"classlabels_ints": [0, 1], "vectors_per_class": [1, 1], "support_vectors": [1.0] * 8}
SVC |= {"coefficients": [1.0, -1.0], "rho": [0.0]}


class Pipeline(Net):
    def __init__(self, ml_opset=1):
        super().__init__()
        self.ml_opset = ml_opset

    def ml(self, kind, *operands, **attributes):
        return self.op(kind, *operands, domain="ai.onnx.ml", **attributes)

    def floats(self, count, scale=1.0):
        return (self.normal(count) * scale).tolist()

    def model(self):
        model = super().model()
        for opset in model.opset_import:
            if opset.domain == "ai.onnx.ml":
                opset.version = self.ml_opset
        return model

    def classifier(self, x, **labels):
        """Of 3 classes, for 4 features."""
        weights = {"coefficients": self.floats(12), "intercepts": self.floats(3)}
        return self.ml("LinearClassifier", x, out=2, post_transform="SOFTMAX", **weights, **labels)


def assert_same_as_onnxruntime(path, feed):
    ours, theirs = InferenceSession(path), onnxruntime.InferenceSession(path)
    assert [arg.type for arg in ours.get_outputs()] == [arg.type for arg in theirs.get_outputs()]
    for got, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
        assert type(got) is type(wanted)
        if isinstance(wanted, list):
            assert [list(row) for row in got] == [list(row) for row in wanted]
            got, wanted = (f32([list(row.values()) for row in rows]) for rows in (got, wanted))
        if wanted.dtype == object:
            assert (got.dtype, got.tolist()) == (wanted.dtype, wanted.tolist())
        else:
            assert_close([got], [wanted])


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_a_scaler_rounds_exactly_as_onnxruntime_does(hone, dtype):
    net = Pipeline()
    x = net.input(value=(net.rng.standard_normal((37, 5)) * 100).astype(dtype))
    each = net.ml("Scaler", x, offset=net.floats(5), scale=net.floats(5))
    check(hone, net.outputs(each, net.ml("Scaler", x, offset=[0.3], scale=[1.7])), tolerance=0)


def test_features_are_filled_normalised_and_selected(hone):
    net = Pipeline()
    rows = net.normal(9, 5)
    rows[0], rows[1] = 0, -abs(rows[1])
    x = net.input(value=rows)
    gaps = net.input(value=np.where(rows > 0.5, np.nan, rows))
    counts = net.input(value=net.rng.integers(-2, 3, (9, 3)))
    vector = net.input(5)
    net.outputs(
        *(
            net.ml("Normalizer", v, norm=n)
            for v in (x, counts, vector)
            for n in ("MAX", "L1", "L2")
        ),
        net.ml("Imputer", gaps, imputed_value_floats=net.floats(5), replaced_value_float=np.nan),
        net.ml("Imputer", gaps, imputed_value_floats=[7.0], replaced_value_float=0.0),
        net.ml("Imputer", counts, imputed_value_int64s=[2**40 + 1, 8, 9], replaced_value_int64=-1),
        net.ml("Binarizer", x),
        net.ml("Binarizer", x, threshold=float(rows[3, 3])),
        net.ml("ArrayFeatureExtractor", x, i64([4, 0, 1, 1])),
        net.ml("ArrayFeatureExtractor", counts, i64([[1], [2]])),
        net.ml("ArrayFeatureExtractor", vector, net.input(value=i64([[3, 0], [4, 4]]))),
        net.ml("FeatureVectorizer", x, gaps, x, inputdimensions=[5, 7, 2]),
        net.ml("FeatureVectorizer", counts, inputdimensions=[3]),
    )
    check(hone, net)


@pytest.mark.parametrize("count", [1, 5, 17, 32, 33, 300])
def test_categories_are_found_among_few_keys_or_many(hone, count):
    net = Pipeline(ml_opset=4)
    keys = [0, *(net.rng.permutation(count - 1) * 3 - 40).tolist()]
    values = np.arange(-50, 3 * count).reshape(-1, 1)
    x = net.input(value=values)
    y = net.input(value=np.append(values / 2, [np.nan, -0.0, np.inf]).astype("float32"))
    halves = [np.nan, *(key / 2 for key in keys)]
    net.outputs(
        net.ml("OneHotEncoder", x, cats_int64s=keys),
        net.ml("OneHotEncoder", y, cats_int64s=keys),
        net.ml("LabelEncoder", x, keys_int64s=keys, values_int64s=list(range(count))),
        net.ml("LabelEncoder", x, keys_int64s=keys, values_floats=halves[1:], default_float=np.nan),
        net.ml("LabelEncoder", y, keys_floats=halves, values_int64s=[9, *keys], default_int64=77),
    )
    check(hone, net)


def test_a_label_encoder_takes_tensors_and_repeated_keys(hone):
    net = Pipeline(ml_opset=4)
    x = net.input(value=np.array([0.1, 0.2, 0.3, np.nan]))
    tensors = {"keys": [0.3, np.nan, 0.1, 0.3], "values": [1, 2, 3, 4], "default": [-5]}
    given = {f"{name}_tensor": numpy_helper.from_array(np.array(v)) for name, v in tensors.items()}
    check(hone, net.outputs(net.ml("LabelEncoder", x, **given)))


def test_an_unknown_category_or_column_fails_the_run(hone):
    net = Pipeline()
    x, column = net.input(name="x", value=i64([[3, 8]])), net.input(name="k", value=i64([1]))
    hot = net.ml("OneHotEncoder", x, cats_int64s=[8, 3], zeros=0)
    model = check_feeds(hone, net.outputs(hot, net.ml("ArrayFeatureExtractor", x, column)), [])
    for change in ({"x": [[3, 4]]}, {"k": [2]}, {"k": [-1]}):
        with pytest.raises((HoneError, ValueError), match="outside the valid range"):
            model.run(net.feed | change)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models_match(hone, transform):
    net = Pipeline()
    x = net.input(23, 6)
    for columns, labels in ((1, [4, -7]), (2, [0, 1]), (4, [5, 2**40, 0, 1])):
        weights = {"coefficients": net.floats(6 * columns), "intercepts": net.floats(columns)}
        if columns == 4:  # a score of exactly 0
            weights["coefficients"][:6], weights["intercepts"][0] = [0.0] * 6, 0.0
        weights["post_transform"] = transform
        net.outputs(net.ml("LinearRegressor", x, targets=columns, **weights))
        net.outputs(*net.ml("LinearClassifier", x, out=2, classlabels_ints=labels, **weights))
    two = SVC | {"support_vectors": net.floats(12), "kernel_params": [0.0] * 3}
    net.outputs(*net.ml("SVMClassifier", x, out=2, post_transform=transform, **two))
    check(hone, net.outputs(net.ml("LinearRegressor", net.input(6), coefficients=net.floats(6))))


def test_probit_matches_over_its_whole_range(hone):
    net = Pipeline()
    x = net.input(value=f32([0, 1e-5, *np.linspace(0.01, 0.99, 50), 1, 1.5]).reshape(-1, 1))
    probit = net.ml("LinearRegressor", x, coefficients=[1.0], post_transform="PROBIT")
    check(hone, net.outputs(probit))


@pytest.mark.parametrize(
    ("kernel", "degree"), [("LINEAR", 0), ("RBF", 0), ("SIGMOID", 0), ("POLY", 3), ("POLY", 5)]
)
def test_support_vector_machines_match_with_each_kernel(hone, kernel, degree):
    net = Pipeline()
    x = net.input(41, 3)
    shared = {"kernel_type": kernel, "kernel_params": [0.3, 0.2, float(degree)]}
    shared["support_vectors"] = net.floats(30)
    for one_class in (0, 1):
        weights = {"coefficients": net.floats(10), "rho": [0.1], "one_class": one_class}
        net.outputs(net.ml("SVMRegressor", x, n_supports=10, **shared, **weights))
    for counts, has_probabilities in itertools.product(([4, 6], [1, 4, 3, 2]), (False, True)):
        classes = len(counts)
        pairs = classes * (classes - 1) // 2
        own = {"coefficients": net.floats(10 * (classes - 1)), "rho": net.floats(pairs, 0.1)}
        own |= {"vectors_per_class": counts, "classlabels_ints": [7, 3, 9, 1][:classes]}
        if has_probabilities:
            own |= {"prob_a": net.floats(pairs), "prob_b": net.floats(pairs)}
        net.outputs(*net.ml("SVMClassifier", x, out=2, **shared, **own))
    check(hone, net)


def test_machines_without_support_vectors_are_linear(hone):
    net = Pipeline()
    x = net.input(41, 3)
    shared = {"kernel_params": [0.0, 0.0, 0.0], "rho": [0.2]}
    net.outputs(net.ml("SVMRegressor", x, coefficients=net.floats(3), **shared))
    for weights in (net.floats(6), np.abs(net.floats(6)).tolist(), net.floats(9)):
        own = {"coefficients": weights, "classlabels_ints": [7, 3, 9][: len(weights) // 3]}
        net.outputs(*net.ml("SVMClassifier", x, out=2, post_transform="LOGISTIC", **shared, **own))
    check(hone, net)


def test_a_library_gives_positions_and_probabilities_and_a_session_what_onnxruntime_does(
    hone, python_environment
):
    net = Pipeline()
    x = net.input(20, 4, declared=["rows", 4])
    label, scores = net.classifier(x, classlabels_strings=NAMES)
    label = net.op("Cast", net.op("Identity", label), to=TensorProto.STRING)
    label = net.op("Reshape", label, i64([-1, 1]), out="label")
    by_name = net.ml("ZipMap", scores, classlabels_strings=NAMES)
    by_number = net.ml("ZipMap", scores, classlabels_int64s=[5, -1, 3], out="by_number")
    path = net.outputs(label, by_name, by_number).save(hone.folder)
    assert_same_as_onnxruntime(path, net.feed)

    hone("compile", path, "-o", "net.so")
    hone("verify", "net.so", path)
    model, expected = load(hone.folder / "net.so"), net.expected()
    positions, probabilities, _ = model(net.feed)
    assert model.info["class_labels"] == NAMES
    assert model.info["outputs"][2]["class_labels"] == [5, -1, 3]
    assert np.array(NAMES)[positions].tolist() == expected[0].tolist()
    assert_close([probabilities], [f32([[row[name] for name in NAMES] for row in expected[1]])])
    numbered, labels = InferenceSession(hone.folder / "net.so").run(
        ["by_number", "label"], net.feed
    )
    assert (list(numbered[0]), labels.tolist()) == ([-1, 3, 5], expected[0].tolist())


@pytest.mark.parametrize("version", [1, 2])
def test_strings_come_from_constants_and_encoders_and_may_be_joined(
    hone, python_environment, version
):
    net = Pipeline(ml_opset=version)
    x = net.input(value=i64([[2, 0, 1, 1]]))
    names = {"classes_strings": ["no", "yes"]}
    if version == 2:
        names = {"keys_int64s": [1, 0], "values_strings": ["no", "yes"], "default_string": "?"}
    picked = net.ml("ArrayFeatureExtractor", np.array(NAMES, object), x)
    joined = net.op("Concat", picked, net.ml("LabelEncoder", x, **names), picked, axis=0)
    assert_same_as_onnxruntime(net.outputs(picked, joined).save(hone.folder), net.feed)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (linear_model.LogisticRegression(), NAMES),
        (linear_model.LogisticRegression(), [3, 8]),
        (linear_model.Ridge(), [0.5, 1, 4]),
        (neural_network.MLPClassifier([8], max_iter=20, random_state=0), NAMES),
        (svm.SVC(probability=True, random_state=0), NAMES),
        (svm.SVC(kernel="poly"), [0, 1, 2]),
        (svm.SVR(), [0.5, 1, 4]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_exported_pipelines_match_onnxruntime_and_scikit_learn(
    hone, python_environment, estimator, classes
):
    random = np.random.default_rng(0)
    kinds = random.integers(0, len(classes), 150)
    rows = f32(random.standard_normal((150, 5)) + kinds[:, None])
    rows[:, 4] = random.integers(0, 4, 150)
    rows[::7, 1] = np.nan
    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    columns = compose.make_column_transformer(
        (numbers, [0, 1, 2, 3]), (preprocessing.OneHotEncoder(sparse_output=False), [4])
    )
    pipeline = make_pipeline(columns, estimator).fit(rows, np.array(classes)[kinds])
    path = hone.folder / "pipeline.onnx"
    onnx.save(skl2onnx.to_onnx(pipeline, rows[:1]), path)
    for count in (1, 150):
        assert_same_as_onnxruntime(path, {"X": rows[:count]})
    predicted, wanted = InferenceSession(path).run(None, {"X": rows})[0], pipeline.predict(rows)
    assert predicted.ravel().tolist() == pytest.approx(wanted.tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "attributes", "message"),
    [
        ("Scaler", {"offset": [0.0] * 3, "scale": [1.0]}, "offset has 3 values, but the input"),
        ("Scaler", {"offset": [0.0]}, "scale is missing"),
        ("Imputer", {"imputed_value_int64s": [1]}, "imputed_value_floats is missing"),
        ("Normalizer", {"norm": "L3"}, "one of MAX, L1, L2"),
        ("FeatureVectorizer", {"inputdimensions": [2, 2]}, "2 values for 1 inputs"),
        ("FeatureVectorizer", {"inputdimensions": [-1]}, "has the value -1"),
        ("OneHotEncoder", {"cats_strings": ["a"]}, "needs the attribute cats_int64s"),
        ("LabelEncoder", {"keys_int64s": [1], "values_int64s": [1]}, "no keys of its input's type"),
        ("LabelEncoder", {"keys_floats": [1.0, 2.0], "values_int64s": [1]}, "2 keys, but 1 values"),
        ("LinearRegressor", {"coefficients": [1.0] * 6, "targets": 2}, "must have 2 x 4"),
        ("LinearRegressor", {"coefficients": [1.0] * 4, "targets": 0}, "has the value 0"),
        ("LinearClassifier", {"coefficients": [1.0] * 4}, "must have class labels"),
        ("SVMRegressor", {"n_supports": 3, "support_vectors": [1.0] * 4}, "must have 3 x 4"),
        ("SVMClassifier", SVC | {"vectors_per_class": [3, -1]}, "has the value -1"),
        ("SVMClassifier", SVC | {"vectors_per_class": [2]}, "must have 2 values"),
        ("SVMClassifier", SVC | {"coefficients": [1.0]}, "must have 1 x 2"),
        ("SVMClassifier", SVC | {"prob_a": [1.0]}, "prob_b has 0 values"),
        ("SVMClassifier", SVC | {"kernel_type": "RBF", "kernel_params": [1.0]}, "gamma, coef0"),
        ("ZipMap", {"classlabels_int64s": [0, 1]}, "4 columns, but there are 2 labels"),
        ("ZipMap", {"classlabels_strings": [b"\xff"] * 4}, "is not UTF-8 text"),
        ("CategoryMapper", {}, "export the rest of the pipeline"),
    ],
)
def test_a_malformed_node_is_refused(hone, kind, attributes, message):
    net = Pipeline()
    net.outputs(net.ml(kind, net.input(3, 4), **attributes))
    assert message in hone("compile", net.save(hone.folder), "-o", "net.so", status=2).stderr


def test_a_string_input_is_refused_with_the_way_out(hone):
    net = Pipeline()
    net.graph.input.append(helper.make_tensor_value_info("city", TensorProto.STRING, [1, 1]))
    net.outputs(net.ml("OneHotEncoder", "city", cats_strings=["Oslo"]))
    message = hone("compile", net.save(hone.folder), "-o", "net.so", status=2).stderr
    assert 'input "city"' in message
    assert "export the rest of the pipeline" in message


def test_positions_of_strings_are_never_taken_for_numbers(hone):
    net = Pipeline()
    label, _ = net.classifier(net.input(3, 4), classlabels_strings=["7", "8", "9"])
    net.outputs(net.op("Cast", label, to=TensorProto.INT64))
    message = hone("compile", net.save(hone.folder), "-o", "net.so", status=2).stderr
    assert "it computes with strings" in message


@pytest.mark.usefixtures("python_environment")
def test_a_binding_copies_labels_and_dictionaries_but_has_no_ortvalue_for_them(hone):
    net = Pipeline()
    label, scores = net.classifier(net.input(5, 4), classlabels_strings=NAMES)
    net.outputs(label, net.ml("ZipMap", scores, classlabels_strings=NAMES))
    session = InferenceSession(net.save(hone.folder))
    for output, wanted in zip(session.get_outputs(), session.run(None, net.feed), strict=True):
        binding = session.io_binding()
        for name, array in net.feed.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output(output.name)
        session.run_with_iobinding(binding)
        assert list(binding.copy_outputs_to_cpu()[0]) == list(wanted)
        with pytest.raises(TypeError, match="copy_outputs_to_cpu"):
            binding.get_outputs()
