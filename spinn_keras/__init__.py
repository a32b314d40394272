"""Sparse-input neural networks (Feng & Simon) for Keras and TensorFlow.

The public names load on first use, because importing TensorFlow takes seconds.
"""

from typing import TYPE_CHECKING

from spinn_keras._utils.lazy import lazy_names
from spinn_keras._utils.registration import register_with_keras
from spinn_keras._utils.version import VERSION
from spinn_keras.migrations import class_paths

if TYPE_CHECKING:
    import spinn_keras.datasets as datasets
    import spinn_keras.plots as plots
    from spinn_keras.analysis.stability import stability_selection
    from spinn_keras.callbacks.proximal_callback import ProximalCallback
    from spinn_keras.estimators.classifier import SpinnClassifier
    from spinn_keras.estimators.cox import SpinnCox
    from spinn_keras.estimators.loading import load
    from spinn_keras.estimators.poisson import SpinnPoisson
    from spinn_keras.estimators.regressor import SpinnRegressor
    from spinn_keras.estimators.whole_job import analyse
    from spinn_keras.export.selected_model import export_selected
    from spinn_keras.layers.origins import groups_of
    from spinn_keras.layers.sparse_input_dense import SparseInputDense
    from spinn_keras.losses.cox_loss import CoxLoss
    from spinn_keras.models.gist_models import GISTModel, GISTSequential
    from spinn_keras.models.pruning import prune
    from spinn_keras.models.size_path import fit_path
    from spinn_keras.optimizers.proximal_optimizer import ProximalOptimizer
    from spinn_keras.tables import read_data

__version__ = VERSION

__all__ = [
    "CoxLoss",
    "GISTModel",
    "GISTSequential",
    "ProximalCallback",
    "ProximalOptimizer",
    "SparseInputDense",
    "SpinnClassifier",
    "SpinnCox",
    "SpinnPoisson",
    "SpinnRegressor",
    "analyse",
    "datasets",
    "export_selected",
    "fit_path",
    "groups_of",
    "load",
    "plots",
    "prune",
    "read_data",
    "stability_selection",
]

_MODULE_OF = {
    "CoxLoss": "losses",
    "GISTModel": "models",
    "GISTSequential": "models",
    "ProximalCallback": "callbacks",
    "ProximalOptimizer": "optimizers",
    "SparseInputDense": "layers",
    "SpinnClassifier": "estimators",
    "SpinnCox": "estimators",
    "SpinnPoisson": "estimators",
    "SpinnRegressor": "estimators",
    "analyse": "estimators.whole_job",
    "export_selected": "export.selected_model",
    "fit_path": "models",
    "groups_of": "layers",
    "load": "estimators.loading",
    "prune": "models",
    "read_data": "tables",
    "stability_selection": "analysis.stability",
}
_MODULES = ("callbacks", "datasets", "layers", "losses", "models", "optimizers", "plots")

__getattr__ = lazy_names(__name__, _MODULE_OF | {name: name for name in _MODULES})


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


class_paths.install()
register_with_keras()
