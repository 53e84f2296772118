"""The command line as a real process: pipes, terminals and signals."""

import os
import signal
import subprocess
import sys

import pytest

pty = pytest.importorskip("pty")

COMMAND = [sys.executable, "-m", "tildefit"]

# A fit that reports progress until it is stopped.
ENDLESS = """
import sys, time
from tildefit.cli import actions, console, main
from tildefit.runtime.progress import report

def fit(*_, **__):
    for _ in range(3000):
        report(1, 2)
        time.sleep(0.01)

actions.fit, console.PATIENCE = fit, 0
sys.exit(main.main())
"""


@pytest.fixture
def data(tmp_path):
    (path := tmp_path / "d.csv").write_text("y,x\n1,2\n3,5\n4,4\n")
    return str(path)


def test_a_fit_writes_nothing_to_a_piped_stderr(data):
    done = subprocess.run([*COMMAND, "fit", "y ~ x", data], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "(Intercept)" in done.stdout


@pytest.mark.parametrize("command", ["describe", "scale"])
def test_a_closed_pipe_ends_it_quietly(data, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, command, data], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_gets_a_bar_which_ctrl_c_clears(data):
    screen, terminal = pty.openpty()
    arguments = [sys.executable, "-c", ENDLESS, "fit", "y ~ x", data]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while b"pass" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"\n" not in shown:
            shown += os.read(screen, 4096)
        assert (process.communicate()[0], process.returncode) == (b"", 130)
    os.close(screen)
    assert shown.startswith(b"\r[############------------] ")
    assert shown.endswith(b"  \rinterrupted\r\n")


def test_the_library_loads_no_optional_weight():
    code = "import sys, tildefit; tildefit.run; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"click", "ruamel.yaml", "duckdb", "matplotlib", "numba"} & set(loaded)


def test_help_does_not_wait_for_the_library():
    code = "import sys, tildefit.cli.main as cli; cli.main(['fit', '-h']); print(*sys.modules)"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "--family" in words
    assert not {"numpy", "pandas"} & set(words)
