"""Fork, threads and Ctrl-C."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import threadpoolctl
from exact import assert_agrees, assert_identical

import fastols
from fastols.parallel import Piece, Source, stream


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_child_gets_the_same_bits(python):
    script = """
        import os, signal, numpy as np, fastols

        table = np.random.default_rng(0).normal(size=(1_000_000, 5))

        def report():
            fit = fastols.fit(table[:, 1:], table[:, 0], threads=2)
            print(fit.params.tobytes().hex(), flush=True)

        report()
        if os.fork() == 0:
            signal.alarm(60)  # a deadlocked child must not outlive the test
            report()
            os._exit(0)
        os.wait()
    """
    parent, child = python(script).split()
    assert child == parent


def test_fits_in_several_threads(ordinary):
    problems = [ordinary(100_000, columns) for columns in (1, 3, 8, 20)]
    expected = [fastols.fit(X, y) for X, y in problems]
    with ThreadPoolExecutor(4) as pool:
        fits = pool.map(lambda problem: fastols.fit(*problem, threads=2), problems * 4)
    for fit, alone in zip(fits, expected * 4, strict=True):
        assert_identical(fit, alone)


def test_shared_accumulator_loses_no_update(ordinary):
    X, y = ordinary(400_000)
    acc = fastols.Accumulator()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(acc.update, np.split(X, 80), np.split(y, 80)))
    assert acc.solve().nobs == len(y)
    assert_agrees(acc.solve(), fastols.fit(X, y), to=12)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_an_update_and_undoes_it(python, threads):
    script = f"""
        import os, signal, threading, time, numpy as np, fastols

        signal.signal(signal.SIGINT, signal.default_int_handler)
        table = np.random.default_rng(0).normal(size=(100, 31))
        acc = fastols.Accumulator(threads={threads}).update(table[:, 1:], table[:, 0])
        before = acc.solve()

        # Many minutes of work, in no memory.
        endless = np.broadcast_to(table[0], (10**10, 31))
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.monotonic()
        try:
            acc.update(endless[:, 1:], endless[:, 0])
        except KeyboardInterrupt:
            print(time.monotonic() - start)
        assert acc.solve().nobs == 100
        assert np.array_equal(acc.solve().params, before.params)
    """
    assert float(python(script)) < 10


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("run", [list, iter])
def test_pieces_and_their_errors_come_in_order(threads, run):
    def load(number):
        time.sleep(0.002 * (number % 3 == 1))
        if number in (19, 20):
            raise ValueError(number)
        return [number]

    pieces = [Piece(partial(load, number), 1) for number in range(40)]
    seen, before = [], threading.active_count()
    with pytest.raises(ValueError, match="19"):
        stream(Source(lambda: [run(pieces)]), list, seen.extend, threads)
    assert seen == list(range(19))
    assert threading.active_count() <= before


def test_an_error_that_is_false_is_still_raised():
    class Problems(Exception):
        def __len__(self):
            return 0

    def load():
        raise Problems

    with pytest.raises(Problems):
        stream(Source(lambda: [[Piece(load, 1)] * 2]), list, len, 2)


def test_a_wide_solution_leaves_blas_as_it_was(ordinary):
    before = threadpoolctl.threadpool_info()
    X, y = ordinary(1000, 420)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(fastols.fit, [X, X], [y, y])
    assert_agrees(first, second, to=14)
    assert threadpoolctl.threadpool_info() == before


def test_an_abandoned_read_ahead_ends_its_threads_before_python_does(python):
    script = """
        import atexit, threading

        atexit.register(lambda: print(threading.active_count()))  # so that it runs last
        from fastols.parallel import ahead

        abandoned = ahead(abs, range(100), 3)
        for _ in range(10):
            next(abandoned)
    """
    assert python(script).strip() == "1"
