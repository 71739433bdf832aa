"""Small updates wait in a backlog, which nobody must be able to tell."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exact import assert_agrees, digits, solve

import fastols
from fastols import Accumulator, CollinearityWarning, DataError


def fed(*arrays, rows=10, **options):
    acc = Accumulator(**options)
    for start in range(0, len(arrays[0]), rows):
        acc.update(*(array[start : start + rows] for array in arrays))
    return acc


@pytest.mark.parametrize("step", [1, 7, 100, 1000])
@pytest.mark.parametrize("weighted", [False, True])
def test_hard_rows_in_small_updates(rng, step, weighted):
    time = 1.7e9 + np.sort(rng.uniform(0, 86_400, 50_000 if step > 1 else 700))
    X = np.c_[time, rng.normal(size=len(time))]
    y = X @ [1e-3, 2] + 1e-4 * rng.normal(size=len(time))
    arrays = (X, y, rng.uniform(0, 3, len(y))) if weighted else (X, y)
    acc = fed(*arrays, rows=step)
    assert acc._backlog.rows
    assert_agrees(acc.solve(), solve(*arrays))


def saved(acc, path):
    acc.save(path)
    return fastols.load(path)


@pytest.mark.parametrize(
    "look",
    [
        lambda acc, _: acc.nobs,
        lambda acc, _: acc.solve().nobs,
        lambda acc, _: acc.xtx[0, 0],
        lambda acc, _: copy.copy(acc).nobs,
        lambda acc, _: pickle.loads(pickle.dumps(acc)).nobs,
        lambda acc, _: Accumulator().merge(acc).nobs,
        lambda acc, _: (acc + acc).nobs / 2,
        lambda acc, path: saved(acc, path).nobs,
    ],
)
def test_every_view_has_all_the_rows_once(ordinary, tmp_path, look):
    X, y = ordinary(90)
    acc = fed(X, y)
    assert look(acc, tmp_path / "state") == 90
    acc.update(X[:10], y[:10]).merge(fed(X, y))
    assert look(acc, tmp_path / "state") == 190


@pytest.mark.parametrize(
    ("array", "value", "options", "cause"),
    [
        (0, np.nan, {}, "missing"),
        (1, np.inf, {"missing": "drop"}, "not a finite"),
        (0, -1e200, {}, "past 1e"),
        (2, -1, {}, "negative"),
        (2, np.nan, {}, "missing"),
        (2, 0.5, {"weight_type": "frequency"}, "whole number"),
    ],
)
def test_a_bad_value_fails_its_own_update(ordinary, array, value, options, cause):
    arrays = (*ordinary(50), np.full(50, 2.0))
    acc = fed(*arrays, **options)
    bad = [each[:10].copy() for each in arrays]
    bad[array][9] = value
    with pytest.raises(DataError, match=f"row 9.*{cause}"):
        acc.update(*bad)
    assert_agrees(acc.solve(), fastols.fit(*arrays[:2], weights=arrays[2], **options))


def test_unlike_chunks_are_checked_as_ever(ordinary):
    X, y = ordinary(50)
    acc = fed(X, y)
    for bad in (X[:10, :2], y[:10]), (X[:10], y[:9]), (X[:10], np.c_[y, y][:10]):
        with pytest.raises(DataError):
            acc.update(*bad)
    with pytest.raises(fastols.OptionError):
        acc.update(X[:10], y[:10], by=np.arange(10))
    assert acc.nobs == 50


def test_missing_rows_and_zero_weights_are_counted(ordinary):
    X, y = ordinary(500)
    weights = np.arange(500.0) % 4
    X[::7, 1] = y[::11] = weights[::13] = np.nan
    fit = fed(X, y, weights, missing="drop").solve()
    whole = fastols.fit(X, y, weights=weights, missing="drop")
    assert (fit.nobs, fit.n_missing) == (whole.nobs, whole.n_missing)
    assert_agrees(fit, whole)


def test_one_column_many_targets_and_a_refilled_buffer(ordinary):
    X, y = ordinary(300)
    Y = np.c_[y, X[:, 1:]]
    acc, a, b = Accumulator(), np.empty(10), np.empty((10, 3), order="F")
    for start in range(0, 300, 10):
        a[:], b[:] = X[start : start + 10, 0], Y[start : start + 10]
        acc.update(a, b)
    assert digits(acc.solve().params, fastols.fit(X[:, 0], Y).params) >= 14


def test_float32_rounding_is_remembered(ordinary):
    X, y = ordinary(200, 2)
    X = np.c_[X, X.sum(axis=1)].astype(np.float32)
    with pytest.warns(CollinearityWarning):
        assert fastols.fit((X[i : i + 10], y[i : i + 10]) for i in range(0, 200, 10)).rank == 3


def test_threads_that_add_and_look_lose_nothing(ordinary):
    X, y = ordinary(30_000)
    acc = Accumulator()

    def add(start):
        acc.update(X[start : start + 10], y[start : start + 10])
        return start % 970 or acc.nobs

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(0, len(y), 10)))
    assert_agrees(acc.solve(), solve(X, y))


def test_an_interrupt_at_any_call_counts_each_row_once(ordinary):
    X, y = ordinary(50)
    tracer, steps = sys.gettrace(), 0

    def trace(frame, *_):
        nonlocal left
        if frame.f_code.co_name[0] != "<" and (left := left - 1) == 0:
            raise KeyboardInterrupt

    while True:
        acc, left = fed(X, y), (steps := steps + 1)
        sys.settrace(trace)
        try:
            _ = acc.nobs
            break
        except KeyboardInterrupt:
            assert acc.nobs == 50
        finally:
            sys.settrace(tracer)
    assert steps > 20


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("view", [np.asfortranarray, lambda X: np.repeat(X, 2, 1)[::-1, ::2]])
def test_any_order_of_memory_is_checked(ordinary, view, missing):
    X, y = ordinary(95)
    X = view(X)
    acc = fed(X, y, missing=missing)
    for column in range(3):
        bad = X[:10].copy("K")
        bad[9, column] = np.inf
        with pytest.raises(DataError, match=f"row 9, column 'x{column}'"):
            acc.update(X[:10], y[:10]).update(bad, y[:10])
    assert_agrees(acc.solve(), solve(np.r_[X, *[X[:10]] * 3], np.r_[y, *[y[:10]] * 3]))
