import keras
import numpy as np
import pytest

TRUE = [2, 11, 23]


@pytest.fixture(autouse=True)
def seed():
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def needles():
    """1,024 rows of 30 inputs. Those in `TRUE` matter, two of them only as a product."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1024, 30)).astype("float32")
    y = x[:, 2] * x[:, 11] + np.sin(2 * x[:, 23]) + 0.1 * rng.normal(size=1024)
    return x, y.astype("float32"), TRUE
