"""Use the library under strict settings, then in a forked child. Prints nothing if all is well."""

import io
import logging
import os
import pickle
import random
import signal
import sys
import warnings

# These add warning filters or thread pools of their own when they are first imported.
import numba  # noqa: F401
import numpy as np
import pandas as pd
import scipy.stats  # noqa: F401
from threadpoolctl import threadpool_info

rows = np.arange(20_000)
DATA = pd.DataFrame({"y": rows % 7, "x": rows % 101 / 101, "a": rows % 61, "b": rows % 3})


def settings():
    return {
        "errors": np.geterr(),
        "printing": np.get_printoptions(),
        "numpy's random state": pickle.dumps(np.random.get_state()),  # noqa: NPY002
        "random state": random.getstate(),
        "warnings": (list(warnings.filters), warnings.showwarning),
        "threads": {x["filepath"]: x["num_threads"] for x in threadpool_info()},
        "pandas": repr(pd.options.d),
        "environment": dict(os.environ),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "interpreter": (sys.getrecursionlimit(), list(sys.path), signal.getsignal(signal.SIGINT)),
    }


def work():
    import tildefit

    results = []
    for formula, options in [
        ("y ~ F(a) + ns(x, 3) + rnorm()", {"family": "poisson"}),
        ("F(b) ~ x + ifelse(x > 0, log(x), 0)", {"penalty": 0.001}),
        ("~ x + F(b)", {"k": 3, "starts": 1}),
    ]:
        tildefit.fit(formula, DATA, threads=2, **options).save(stream := io.StringIO())
        model = tildefit.load(io.StringIO(stream.getvalue()))
        record = model.predict_one({"x": 0.0, "a": 1, "b": 1})
        results += [str(model.summary()), model.predict(DATA).tolist(), record]
    return results


np.seterr(all="raise")
warnings.simplefilter("error")
before = settings()
expected = work()
assert not (changed := [name for name, now in settings().items() if now != before[name]]), changed

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads and forks
    child = os.fork()
if not child:
    signal.alarm(60)
    os._exit(work() != expected)
assert os.waitpid(child, 0)[1] == 0
