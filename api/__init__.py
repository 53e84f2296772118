"""R-style formulas to sparse design matrices and fitted models, fast."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tildefit.public import *  # noqa: F403
else:
    # The first use of a name loads the library, so that `tildefit --help` does not wait for pandas.
    def __getattr__(name: str) -> object:
        if name.isidentifier() and find_spec(f"tildefit.{name}"):
            return import_module(f"tildefit.{name}")
        public = import_module("tildefit.public")
        globals().update({x: getattr(public, x) for x in ("__all__", *public.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'tildefit' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
