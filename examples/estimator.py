"""Tune a classifier, read its features, save it and serve it."""

import tempfile
from pathlib import Path

import pandas as pd
import tensorflow as tf

from spinn_keras import SpinnClassifier, datasets, load

data = datasets.make_additive(628, 30, task="classification", random_state=0)
X = pd.DataFrame(data.X, columns=[f"gene_{j}" for j in range(30)])
X_train, y_train, X_test, y_test = X[:500], data.y[:500], X[500:], data.y[500:]

# Leave out `hidden_units` and `ridge` to have them tuned too.
fit = SpinnClassifier(hidden_units=8, ridge=0.003, random_state=0).fit(X_train, y_train)
print("Selected:", *fit.get_feature_names_out())
print(f"Test accuracy: {fit.score(X_test, y_test):.2f}")

with tempfile.TemporaryDirectory() as folder:
    fit.save(Path(folder, "run"))
    print("Loaded:", load(Path(folder, "run")).predict_proba(X_test[:1]))

    fit.export(Path(folder, "serving", "1"))
    served = tf.saved_model.load(str(Path(folder, "serving", "1")))
    print("Served:", served.serve(X_test[:1].to_numpy("float32")).numpy())
