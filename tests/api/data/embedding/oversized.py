"""Try each formula in a forked child with capped memory and time, and print the outcomes."""

import json
import os
import resource
import signal
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

import tildefit

HEADROOM = 2**29
LIMITS = tildefit.Limits(memory=2**27, seconds=0.1)
UNTIMED = tildefit.Limits(memory=2**27)

random = np.random.default_rng(0)
DATA = dict(zip("xyz", random.uniform(size=(3, 2000)), strict=True)) | {"i": np.arange(2000)}


def joined(piece, count, between="+"):
    return between.join(piece.replace("#", str(number + 1)) for number in range(count))


TOO_LARGE = {
    "length": joined("x", 10**6),
    "nesting": "(" * 500 + "x" + ")" * 500,
    "products": joined("I(x+#)", 40, "*"),
    "power": f"({joined('I(x+#)', 100)})^100",
    "columns": "F(i):F(i+1):F(i+2)",
    "degree": "poly(x, 1e9)",
    "knots": "ns(x, knots = seq(0, 1, length.out = 2000))",
    "spline products": "bs(x,99):bs(z,98):bs(y,97)",
    "contrasts": "C(i, helmert):F(i %% 50)",
    "sequence": "I(x %in% 1:1e12)",
    "sequences": f"I(x %in% c({joined('1:2000', 900, ',')}))",
    "breaks": joined("cut(x+#, 2000)", 500),
    "dense products": "bs(x,70):bs(z,70)",
    "column names": f"F(i %% 500 + 0 * ({joined('1', 900)})):F(i %% 499)",
    "term names": f"({joined('I(x + #' + ' + 1.23456789' * 900 + ')', 14)})^14",
    "arguments": f"pmin({joined('-x', 9000, ',')})",
    "level names": f"interaction(i, i, i, sep = '{'s' * 150_000}')",
}
TOO_SLOW = {
    "long sum": joined("x", 99_000),
    "brackets": "(" * 90_000 + "x" + ")" * 90_000,
    "many terms": joined("I(x+#)", 15_000),
    "many arguments": f"cbind({joined('x', 90_000, ',')})",
    "costly calls": joined("qbeta(x, #, 2)", 200),
    "costly constants": joined("I(x %in% qbeta(seq(0.01, 0.9, 0.0005), #, 3))", 100),
    "splines": joined("bs(x+#, 200, degree = 10)", 30),
    "levels": joined("as.numeric(ordered(x+#))", 100),
    "wide fit": "F(i %% 999):F(i %% 400)",
}


def attempt(right, limits):
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + HEADROOM,) * 2)
    signal.setitimer(signal.ITIMER_PROF, 3)  # of processor time, which a busy machine leaves alone
    with suppress(tildefit.Error):
        tildefit.fit(f"y ~ {right}", DATA, limits=limits, threads=1).summary()


def outcome(right, limits):
    if not (child := os.fork()):
        attempt(right, limits)
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    return f"status {status}" if status else "handled"


warnings.simplefilter("ignore")
tildefit.fit("y ~ ns(x, 3) + qbeta(z, 2, 3) + F(i %% 300)", DATA, threads=1)  # loads the libraries
cases = (TOO_LARGE, UNTIMED), (TOO_SLOW, LIMITS)
print(json.dumps({name: outcome(x, limits) for some, limits in cases for name, x in some.items()}))
