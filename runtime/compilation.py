"""Kernels are compiled by numba when first called, so that importing them costs nothing."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a serial loop over arrays. It releases the GIL, and is cached on disk if it can be.

    Sums may be reordered and fused, so that they vectorise. NaN and infinity keep their meaning.
    """

    @cache
    def compiled() -> Any:
        from numba import njit

        options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
        try:
            return njit(function, cache=True, **options)
        except RuntimeError:  # numba found no folder that it may write to
            return njit(function, **options)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = compiled()(*args, **kwargs)
        return result

    return call
