"""How the weights of a Keras model are updated: by line search, or by a step and its prox."""

from spinn_keras.optimizers.fit_guide import join_every_fit
from spinn_keras.optimizers.proximal_optimizer import ProximalOptimizer

__all__ = ["ProximalOptimizer"]

join_every_fit()
