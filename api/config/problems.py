"""What is wrong with a config file, and where."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from tildefit.runtime.errors import Cancelled, Error


class Problem(NamedTuple):
    file: str
    model: str | None
    key: str | None
    error: Error

    def __str__(self) -> str:
        place = [f"model {self.model!r}"] * (self.model is not None)
        place += [f"key {self.key!r}"] * (self.key is not None)
        return f"{', '.join([self.file, *place])}: {self.error}"


class ConfigError(Error):
    """Every one of a config file's `problems`. `models` has those that were fitted regardless."""

    def __init__(
        self, problems: Sequence[Problem], models: Mapping[str, Any] = MappingProxyType({})
    ) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems, self.models = list(problems), dict(models)

    def __reduce__(self) -> tuple[Any, ...]:
        return ConfigError, (self.problems, self.models)


@dataclass
class Findings:
    """Collects problems, so that one does not hide the next."""

    file: str
    problems: list[Problem] = field(default_factory=list)

    def add(self, model: str | None, key: str | None, error: Error) -> None:
        problem = Problem(self.file, model, key, error)
        if str(problem) not in map(str, self.problems):
            self.problems.append(problem)

    @contextmanager
    def at(self, model: str | None, key: str | None) -> Iterator[None]:
        """Note a refusal, and carry on after the block."""
        try:
            yield
        except Cancelled:
            raise
        except Error as error:
            self.add(model, key, error)

    def raise_any(self, models: Mapping[str, Any] = MappingProxyType({})) -> None:
        if self.problems:
            raise ConfigError(self.problems, models)
