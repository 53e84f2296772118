from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tildefit import Cancelled, LimitError, Limits, OptionError, Progress
from tildefit.runtime.progress import checkpoint, report, reporting, stage, within
from tildefit.runtime.threads import map_in_order


def test_passes_are_counted_across_stages():
    with reporting((seen := []).append):
        report(1, 1)
        with stage("fitting"):
            report(1, 2)
            report(2, 2)
    report(1, 1)
    assert seen == [Progress("working", 1, 1, 1), ("fitting", 2, 1, 2), ("fitting", 2, 2, 2)]


def test_only_false_cancels():
    for answer in None, 0, "", True:
        with reporting(lambda _: answer):  # noqa: B023
            report(1, 1)
    for answer in False, np.False_:
        with reporting(lambda _: answer), pytest.raises(Cancelled):  # noqa: B023
            report(1, 1)


def test_a_callback_may_use_the_library():
    with reporting(lambda _: report(1, 1)):
        report(1, 1)


def test_a_deadline_reaches_our_workers_and_no_other_thread():
    with within(-1), within(100), ThreadPoolExecutor(1) as other:
        other.submit(checkpoint).result()
        with pytest.raises(LimitError):
            list(map_in_order(lambda _: checkpoint(), [1, 2], 2))
    checkpoint()


def test_refusals():
    with pytest.raises(OptionError), reporting(3):
        pass
    for seconds in 0, float("nan"), "1", None:
        with pytest.raises(OptionError):
            Limits(seconds=seconds)
