"""Running a command, and turning each way that it can end into a message and an exit status."""

import io
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

import click

from tildefit.cli.commands import Outcome, tildefit
from tildefit.cli.console import Console

REFUSED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141  # the last two as a shell reports those signals


def main(arguments: Sequence[str] | None = None) -> int:
    arguments, console = list(sys.argv[1:] if arguments is None else arguments), Console()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _finish(_outcome(arguments, console), "--json" in arguments, console)
        sys.stdout.flush()
    except KeyboardInterrupt:
        console.say("interrupted")
        return INTERRUPTED
    except OSError as error:
        # Python would try stdout again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return PIPE_CLOSED
        console.say(f"error: {error}")
        return REFUSED
    return status


def _outcome(arguments: list[str], console: Console) -> Outcome:
    try:
        with tildefit.make_context("tildefit", arguments[:] or ["--help"], obj=console) as context:
            outcome: Outcome = tildefit.invoke(context)
            return outcome
    except click.exceptions.Exit:  # after --help or --version
        return Outcome(None)
    except Exception as error:
        # Libraries wrap these two in errors of their own.
        cause: BaseException | None = error
        while cause := cause and (cause.__cause__ or cause.__context__):
            if isinstance(cause, KeyboardInterrupt | BrokenPipeError):
                raise cause from None
        if not isinstance(error, click.UsageError | MemoryError) and not _is_refusal(error):
            raise
        return Outcome({}, getattr(error, "problems", [error]))


def _is_refusal(error: Exception) -> bool:
    from tildefit.runtime.errors import Error

    return isinstance(error, Error)


def _finish(outcome: Outcome, as_json: bool, console: Console) -> int:
    errors, status = [], 0
    for fault in outcome.faults:
        if isinstance(fault, click.UsageError):
            command = fault.ctx.command_path if fault.ctx else "tildefit"
            console.say(f"error: {fault.format_message()}\nSee '{command} --help'.")
            errors.append({"type": "UsageError", "message": fault.format_message()})
            status = fault.exit_code
        else:
            console.say(f"error: {_message(fault)}")
            errors.append(_fields(fault))
            status = REFUSED
    if as_json and outcome.result is not None:
        document = outcome.result | {"warnings": console.warned, "errors": errors}
        click.echo(json.dumps(document, allow_nan=False))
    return status


def _message(fault: Any) -> str:
    return "there is not enough memory" if isinstance(fault, MemoryError) else str(fault)


def _fields(fault: Any) -> dict[str, Any]:
    """Of an error, or of a config file's problem, which holds one."""
    error = getattr(fault, "error", fault)
    place = {name: getattr(fault, name, None) for name in ("file", "model", "key")}
    place |= {name: getattr(error, name, None) for name in ("position", "column", "row")}
    if place["row"] is not None:
        place["row"] = int(place["row"])
    message = getattr(error, "message", None) or _message(error)
    known = {name: value for name, value in place.items() if value is not None}
    return {"type": type(error).__name__, "message": message} | known
