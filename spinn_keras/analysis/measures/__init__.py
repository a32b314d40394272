"""How each kind of outcome is scored. Importing it does not import TensorFlow."""

from spinn_keras.analysis.measures.base import Measures
from spinn_keras.analysis.measures.classes import ClassMeasures
from spinn_keras.analysis.measures.counts import CountMeasures
from spinn_keras.analysis.measures.numbers import NumberMeasures
from spinn_keras.analysis.measures.survival import SurvivalMeasures

# By task.
MEASURES: dict[str, Measures] = {
    measures.family.task: measures
    for measures in (NumberMeasures(), ClassMeasures(), SurvivalMeasures(), CountMeasures())
}
