"""Run a compiled kernel, and print where the library was imported from."""

import sys

import numpy as np

import tildefit
from tildefit.matrix.batch import Encoded

data = {"y": [1, 3, 5, 9], "a": list("uuvv")}
model = tildefit.fit("y ~ a", data)
Encoded.is_small = lambda self: False
assert np.allclose(model.update(". ~ .", data).predict(data), [2, 2, 7, 7])
assert "numba" in sys.modules
print(tildefit.__file__)
