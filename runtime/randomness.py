"""Random numbers that depend on a row's position, and not on blocks or threads."""

import hashlib

import numpy as np

from tildefit.runtime.arrays import Floats


def random_key(seed: int, stream: int | str) -> int:
    """Keys that differ give independent numbers. A key is exact as a float."""
    return int.from_bytes(hashlib.sha256(f"{seed} {stream}".encode()).digest()[:6])


def uniforms(key: int, start: int, count: int) -> Floats:
    """Numbers strictly between 0 and 1, for the positions from `start` on."""
    counter, skipped = divmod(start, 4)  # Philox gives four words for each count
    words = np.random.Philox(key=key, counter=counter).random_raw(skipped + count)[skipped:]
    return ((words >> 12) + 0.5) * 2.0**-52  # the middle of one of 2⁵² equal cells
