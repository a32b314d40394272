"""One object for each kind of outcome. Importing them does not import TensorFlow."""

from spinn_keras.families.classes import Classes
from spinn_keras.families.counts import Counts
from spinn_keras.families.family import Family, Link
from spinn_keras.families.numbers import Numbers
from spinn_keras.families.survival import Survival

FAMILIES: dict[str, Family] = {
    family.task: family for family in (Numbers(), Classes(), Survival(), Counts())
}
LINKS: dict[str, Link] = {family.link.activation: family.link for family in FAMILIES.values()}
