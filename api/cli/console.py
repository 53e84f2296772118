"""Everything that goes to stderr: messages, warnings and the progress bar."""

import shutil
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tildefit.runtime.progress import Progress

PATIENCE = 0.5  # seconds of work before there is a bar
_REDRAW = 0.1
_BAR = 24


@dataclass
class Console:
    subject: str = ""
    """What is being worked on, when there are several things."""
    warned: list[str] = field(default_factory=list)
    _next_draw: float = 0.0
    _drawn: int = 0

    def say(self, text: str) -> None:
        self.clear()
        # A line from a user's file must not be able to steer the terminal.
        shown = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
        click.echo(shown, err=True)

    def clear(self) -> None:
        if self._drawn:
            click.echo(f"\r{' ' * self._drawn}\r", nl=False, err=True)
            self._drawn = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Show the library's warnings as plain lines and, on a terminal, its progress."""
        from tildefit.runtime.errors import TildefitWarning
        from tildefit.runtime.progress import reporting

        self._next_draw = time.monotonic() + PATIENCE
        with warnings.catch_warnings(), reporting(self._draw if sys.stderr.isatty() else None):
            warnings.simplefilter("always", TildefitWarning)
            warnings.showwarning = self._warn
            try:
                yield
            finally:
                self.clear()

    def _warn(self, message: Warning | str, *_where: object, **_more: object) -> None:
        if (text := self._about(str(message))) not in self.warned:
            self.warned.append(text)
            self.say(f"warning: {text}")

    def _draw(self, progress: "Progress") -> None:
        """A bar for each pass, as the number of passes is not known ahead."""
        if time.monotonic() < self._next_draw:
            return
        self._next_draw = time.monotonic() + _REDRAW
        bar = ("#" * (_BAR * progress.done // max(progress.total, 1))).ljust(_BAR, "-")
        text = f"[{bar}] " + self._about(f"{progress.stage}, pass {progress.passes:,}")
        line = text.ljust(self._drawn)[: shutil.get_terminal_size().columns - 1]
        self._drawn = len(line)
        click.echo(f"\r{line}", nl=False, err=True)

    def _about(self, text: str) -> str:
        return f"model {self.subject!r}: {text}" if self.subject else text
