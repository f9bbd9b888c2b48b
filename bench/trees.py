"""Times tree models on one thread, beside ONNX Runtime, their libraries, TL2cgen and lleaves."""

import argparse
import functools
import pickle
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, impute, pipeline, preprocessing

import hone
from hone._model import Array
from hone._peers import PEERS, hone_runner
from hone._timing import paired_ratios, relative_error, time_in_turns

ROOT = Path(__file__).resolve().parents[1]
FEATURES, CATEGORICAL, TRAINING_ROWS = 32, [30, 31], 10_000
TYPES = [("X", FloatTensorType([None, FEATURES]))]
NAMES = ["xgboost", "lightgbm", "forest", "pipeline"]


def table(name: str, rows: int, seed: int) -> tuple[Array, Array]:
    """Noisy classes that depend on products of features, and on two of 24 categories."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, FEATURES), np.float32)
    x[:, CATEGORICAL] = rng.integers(0, 24, (rows, len(CATEGORICAL)))
    score = (x[:, :10] * x[:, 10:20]).sum(1) / 2 + x[:, :5].sum(1) + np.sin(7 * x[:, -2:]).sum(1)
    if name in ("lightgbm", "pipeline"):
        x[rng.random(x.shape) < 0.05] = np.nan
    return x, (score + 2 * rng.standard_normal(rows) > 0).astype(int)


def train(name: str) -> tuple[Any, onnx.ModelProto]:
    x, y = table(name, TRAINING_ROWS, seed=0)
    if name == "xgboost":
        fitted = xgboost.XGBClassifier(n_estimators=500, max_depth=6, learning_rate=0.05, n_jobs=1)
        return fitted.fit(x, y), onnxmltools.convert_xgboost(fitted, initial_types=TYPES)
    if name == "lightgbm":
        fitted = lightgbm.LGBMClassifier(n_estimators=300, num_leaves=63, n_jobs=1, verbose=-1)
        fitted.fit(x, y, categorical_feature=CATEGORICAL)
        return fitted, onnxmltools.convert_lightgbm(fitted, initial_types=TYPES, zipmap=False)
    if name == "forest":
        fitted = ensemble.RandomForestClassifier(100, random_state=0)
    else:
        boosting = ensemble.GradientBoostingClassifier(n_estimators=200, max_features=6)
        steps = impute.SimpleImputer(), preprocessing.StandardScaler(), boosting
        fitted = pipeline.make_pipeline(*steps)
    return fitted.fit(x, y), skl2onnx.to_onnx(fitted, x[:1], options={"zipmap": False})


def fetch(name: str, folder: Path) -> tuple[Any, Path]:
    path, pickled = folder / f"trees_{name}.onnx", folder / f"trees_{name}.pickle"
    if not pickled.exists():
        fitted, model = train(name)
        onnx.save(model, path)
        pickled.write_bytes(pickle.dumps(fitted))
    return pickle.loads(pickled.read_bytes()), path


def by_tl2cgen(name: str, fitted: Any, folder: Path) -> Callable[[Array], Any]:
    import tl2cgen
    import treelite

    library = folder / f"trees_{name}.tl2cgen.so"
    if not library.exists():
        if name == "xgboost":
            model = treelite.frontend.from_xgboost(fitted.get_booster())
        elif name == "lightgbm":
            model = treelite.frontend.from_lightgbm(fitted.booster_)
        else:
            model = treelite.sklearn.import_model(fitted)
        tl2cgen.export_lib(model, "gcc", library, {"parallel_comp": 16})
    predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda x: predictor.predict(tl2cgen.DMatrix(x.astype(predictor.threshold_type)))


def by_lleaves(_name: str, fitted: Any, folder: Path) -> Callable[[Array], Any]:
    import lleaves

    fitted.booster_.save_model(text := folder / "trees_lightgbm.txt")
    model = lleaves.Model(str(text))
    model.compile(cache=folder / "trees_lightgbm.lleaves.o")
    return functools.partial(model.predict, n_jobs=1)


COMPILERS = {"tl2cgen": (by_tl2cgen, NAMES[:3]), "lleaves": (by_lleaves, ["lightgbm"])}


def measure(name: str, arguments: argparse.Namespace) -> None:
    fitted, path = fetch(name, arguments.models)
    start = time.perf_counter()
    if arguments.budget:
        model = hone.tune(path, budget=arguments.budget, threads=1)
    else:
        model = hone.compile(path, threads=1)
    print(f"{name}: built in {time.perf_counter() - start:.1f} s")
    others = {"its library": fitted.predict_proba}
    for compiler in arguments.compilers:
        build, names = COMPILERS[compiler]
        if name in names:
            others[compiler] = build(name, fitted, arguments.models)
    for rows in (1024, 1):
        x = table(name, rows, seed=1)[0]
        runners = {"Hone": hone_runner(model, {"X": x})}
        runners["ONNX Runtime"] = PEERS["onnxruntime"](path, {"X": x}, 1)
        error = relative_error(runners["Hone"](), runners["ONNX Runtime"]())
        runners |= {other: functools.partial(predict, x) for other, predict in others.items()}
        seconds = time_in_turns(runners, arguments.rounds)
        own = seconds.pop("Hone")
        ratios = [
            f"{k} {statistics.median(paired_ratios(v, own)):.2f}x" for k, v in seconds.items()
        ]
        time_text = f"{1e6 * statistics.median(own):.1f} us"
        print(f"  {rows} rows: {time_text}, error {error:.1g}; over {', '.join(ratios)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run trees", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=NAMES, metavar="MODEL", help=f"default: {' '.join(NAMES)}")
    add("--budget", help="tune for so long (default: compile)")
    add("--compilers", nargs="*", choices=COMPILERS, default=[], help="they take minutes to build")
    add("--rounds", type=int, default=11, help="paired timings (default: 11)")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    arguments = parser.parse_args()
    arguments.models.mkdir(parents=True, exist_ok=True)
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    for name in arguments.names:
        measure(name, arguments)


if __name__ == "__main__":
    main()
