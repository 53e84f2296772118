import time

import pytest
from threadpoolctl import threadpool_info

from tildefit.runtime.threads import map_in_order, serial_blas


def test_results_keep_their_order_when_later_items_finish_first():
    def slow(item):
        time.sleep((6 - item) / 1000)
        return item

    assert list(map_in_order(slow, range(6), 3)) == list(range(6))


def test_a_worker_may_map_in_turn():
    def total(count):
        return sum(map_in_order(abs, range(count), 2))

    assert list(map_in_order(total, [3, 4, 5], 2)) == [3, 6, 10]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_in_order(lambda item: 1 / item, [2, 1, 0, 1], 2))


def test_the_last_to_leave_restores_the_blas_limit():
    def limits():
        return [x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"]

    with serial_blas():  # loads every BLAS
        pass
    before = limits()
    with serial_blas():
        with serial_blas():
            pass
        assert set(limits()) <= {1}
    assert limits() == before
