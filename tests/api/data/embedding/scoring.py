"""Score with every model in the current folder, and print the modules that this loaded."""

import sys
from pathlib import Path

import tildefit

RECORD = {"a": "p", "x": 0.5, "z": 2, "n": 3, "o": "lo", "t": "2024-05-06"}

tildefit.load("plain.saved").predict_one(RECORD)
assert "pandas" not in sys.modules

for path in Path().glob("*.json"):
    model = tildefit.load(path)
    model.predict_one(RECORD)
    model.predict({name: [value] * 50_000 for name, value in RECORD.items()})
print(*sys.modules)
