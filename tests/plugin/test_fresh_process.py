import json
import subprocess
import sys

import keras
import numpy as np
import pytest

import spinn_keras
from spinn_keras import CoxLoss, GISTModel, GISTSequential, SparseInputDense
from spinn_keras._utils import registration

PREDICT = """
import json, sys, numpy
models = [keras.models.load_model(path) for path in sys.argv[1:]]
print(json.dumps([model(numpy.eye(3)).numpy().tolist() for model in models]))
"""


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_importing_the_package_imports_neither_keras_nor_tensorflow():
    code = "import sys, spinn_keras; print({'keras', 'tensorflow', 'sklearn'} & set(sys.modules))"
    assert run_python(code).strip() == "set()"


@pytest.mark.parametrize("imports", ["keras, spinn_keras", "spinn_keras, tensorflow, keras"])
def test_a_plain_import_is_enough_to_load_a_model(tmp_path, imports):
    inputs = keras.Input((3,))
    models = [
        keras.Sequential([keras.Input((3,)), SparseInputDense(2)]),
        GISTSequential([keras.Input((3,)), SparseInputDense(2)]),
        GISTModel(inputs, SparseInputDense(2)(inputs)),
    ]
    paths = [tmp_path / f"{number}.keras" for number in range(3)]
    for model, path in zip(models, paths, strict=True):
        model.compile(loss="mse")
        model.save(path)

    predictions = json.loads(run_python(f"import {imports}{PREDICT}", *paths))
    np.testing.assert_allclose(predictions, [model(np.eye(3)) for model in models], atol=1e-6)


def test_every_registered_class_has_a_stand_in():
    classes = {
        name.removeprefix("spinn_keras>"): cls.__module__
        for name, cls in keras.saving.get_custom_objects().items()
        if name.startswith("spinn_keras>")
    }
    assert classes == registration._MODULE_OF
    assert keras.saving.get_registered_object("spinn_keras>CoxLoss") is CoxLoss


def test_lazy_names_are_listed_and_unknown_names_raise():
    assert set(spinn_keras.__all__) <= set(dir(spinn_keras))
    with pytest.raises(AttributeError, match="no attribute 'Missing'"):
        _ = spinn_keras.Missing
