"""Takes a fitted scikit-learn pipeline to a library, and classifies with that."""

from pathlib import Path

import skl2onnx
from sklearn import datasets, ensemble, impute, pipeline, preprocessing

import hone

wine = datasets.load_wine()
rows, names = wine.data.astype("float32"), wine.target_names[wine.target]
fitted = pipeline.make_pipeline(
    impute.SimpleImputer(),
    preprocessing.StandardScaler(),
    ensemble.GradientBoostingClassifier(random_state=0),
).fit(rows[::2], names[::2])

Path("wine.onnx").write_bytes(skl2onnx.to_onnx(fitted, rows[:1]).SerializeToString())
model = hone.compile("wine.onnx", output="wine.so")

positions, probabilities = model(rows[1::2])
labels = [model.info["class_labels"][position] for position in positions]
print(f"The first is {labels[0]}, with a probability of {probabilities[0].max():.2f}.")
print(f"{(fitted.predict(rows[1::2]) == labels).sum()} of {len(labels)} agree with scikit-learn.")
