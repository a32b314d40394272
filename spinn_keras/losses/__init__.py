"""Keras losses."""

from spinn_keras.losses.cox_loss import CoxLoss

__all__ = ["CoxLoss"]
