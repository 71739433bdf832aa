"""The ways through the pass that only particular shapes of data reach."""

import numpy as np
import pytest
from exact import assert_agrees, assert_identical, digits, solve

import fastols
from fastols.errors import DataError
from fastols.solve import direct

ROWS = 6001  # long enough for the fast way, with a ragged last block
PREFIX = 256  # the rows that choose the way


def weak(rng, rows=ROWS, columns=11, noise=1e-7):
    """Wide enough for one column to be deflated, and the target is that one."""
    X = rng.normal(50, 1, (rows, columns))
    return X, X @ rng.normal(size=columns) + noise * rng.normal(size=rows)


def by_the_exact_way(*arrays):
    """Short updates take it, and a second look at each keeps them apart."""
    accumulator = fastols.Accumulator()
    for part in np.array_split(np.arange(len(arrays[0])), len(arrays[0]) // 700 + 1):
        assert accumulator.update(*(array[part] for array in arrays)).nobs == part[-1] + 1
    return accumulator.solve()


def assert_groups_agree(fits, keys, X, y, weights, among):
    for key in among:
        rows = keys == key
        assert_agrees(
            fits[key], solve(X[rows], y[rows], weights if weights is None else weights[rows])
        )


@pytest.mark.parametrize("noise", [5e-2, 1.5e-2, 1e-2, 1e-5, 3e-8])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_deflated_target(rng, noise, weighted, intercept):
    X, y = weak(rng, noise=noise)
    weights = rng.lognormal(0, 1, ROWS) if weighted else None
    fit = fastols.fit(X, y, weights=weights, intercept=intercept)
    assert_agrees(fit, solve(X, y, weights, intercept=intercept))


def test_a_deflated_regressor_and_two_deflated_targets(rng):
    X = rng.normal(size=(ROWS, 30))
    X[:, 7] = X[:, 2] - X[:, 3] + 1e-6 * X[:, 7]
    Y = X @ rng.normal(size=(30, 3)) + rng.normal(size=(ROWS, 3)) * [1e-6, 3, 1e-3]
    fit = fastols.fit(X, Y)
    for target, y in enumerate(Y.T):
        answer = solve(X, y)
        assert digits(fit.params[:, target], answer.params, floor=answer.bse) >= 11
        assert digits(fit.ssr[target], answer.ssr) >= 11


@pytest.mark.parametrize("noise", [1.0, 1e-2, 1e-7])
def test_targets_that_are_alike(rng, noise):
    """They do not weaken each other, and a weak one is deflated on the regressors alone."""
    X, y = weak(rng, noise=1)
    Y = y[:, None] + 1e-9 * rng.normal(size=(ROWS, 6))
    Y[:, 3] = X.sum(axis=1) + noise * rng.normal(size=ROWS)
    fit = fastols.fit(X, Y)
    for target, y in enumerate(Y.T):
        answer = solve(X, y)
        assert digits(fit.params[:, target], answer.params, floor=answer.bse) >= 11
        assert digits(fit.ssr[target], answer.ssr) >= 11


def test_a_deflated_column_that_is_redundant(rng):
    X = rng.integers(-99, 99, (ROWS, 12)).astype(float)
    X[:, 9] = X[:, 1] + 3 * X[:, 4] + 7
    y = rng.normal(size=ROWS)
    with pytest.warns(Warning, match="'x9' is a combination"):
        fit = fastols.fit(X, y, collinear="drop")
    assert_agrees(fit, solve(X, y))


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e3])
@pytest.mark.parametrize("change", ["slopes", "noise", "twins", "constant"])
def test_a_prefix_unlike_the_rest(rng, change, scale):
    X, y = weak(rng, noise=1e-5)
    if change == "slopes":
        y[:PREFIX] = X[:PREFIX, 0]
    elif change == "noise":
        y[PREFIX:] += rng.normal(size=ROWS - PREFIX)
    elif change == "twins":
        X[PREFIX:, 1] = X[PREFIX:, 0] + 1e-4 * X[PREFIX:, 1]
    else:
        X[:PREFIX, 1] = 50
    X[:PREFIX] *= scale
    y[:PREFIX] *= scale
    assert_agrees(fastols.fit(X, y), solve(X, y))


@pytest.mark.parametrize("groups", [2, 5, 16, 17])
@pytest.mark.parametrize("weighted", [False, True])
def test_mixed_groups_that_each_take_another_way(rng, groups, weighted):
    sizes = [5000, 4000, 3000, 2047, *[40] * 13][:groups]
    keys = rng.permutation(np.repeat(np.arange(groups), sizes))
    X, y = weak(rng, len(keys))
    y += (keys % 2) * rng.normal(0, 3, len(keys))
    X[keys == 2, :5] += 1e5 * rng.normal(size=(np.sum(keys == 2), 1))
    weights = rng.integers(0, 9, len(keys)) / 3 if weighted else None
    spoilt, lost = X.copy(), rng.random(len(keys)) < 0.05
    spoilt[lost, 3] = np.nan
    options = {"weights": weights, "by": keys, "missing": "drop"}
    fits = fastols.fit(spoilt, y, threads=1, **options)
    assert_groups_agree(fits, np.where(lost, -1, keys), X, y, weights, range(min(groups, 5)))
    assert_identical(fastols.fit(spoilt, y, threads=2, **options)[0], fits[0])


def test_a_mixed_group_whose_rows_are_all_dropped(rng):
    keys = rng.integers(0, 3, 9000)
    X, y = weak(rng, len(keys))
    fits = fastols.fit(X, y, weights=keys != 1, by=keys)
    assert_groups_agree(fits, keys, X, y, None, [0, 2])


@pytest.mark.parametrize("row", [0, 4000, 8999])
def test_a_bad_value_in_a_mixed_group_adds_nothing(rng, row):
    keys = np.arange(9000) % 3
    X, y = weak(rng, len(keys))
    accumulator = fastols.Accumulator().update(X, y, by=keys)
    before = accumulator.solve()
    X[row, 4] = np.inf
    with pytest.raises(DataError, match=f"row {row}, column 'x4'"):
        accumulator.update(X, y, by=keys + 1)
    assert accumulator.keys() == [0, 1, 2]
    assert_identical(accumulator.solve()[1], before[1])


@pytest.mark.parametrize("trouble", ["offset", "outlier first", "light first", "heavy late"])
def test_loose_rows(rng, trouble):
    """Among many short groups, even a long one is added a row at a time."""
    keys = np.concatenate([np.zeros(700, int), 1 + np.arange(3000) % 300])
    X, y = weak(rng, len(keys), columns=3, noise=1e-3)
    weights = rng.uniform(1, 2, len(keys))
    if trouble == "offset":
        X += 1e12
    elif trouble == "heavy late":
        weights[[20, 600]] = 1e12
    else:
        X[0] = y[0] = 1e6 if trouble == "outlier first" else 1e15
        weights[0] = 1 if trouble == "outlier first" else 1e-40
    fits = fastols.fit(X, y, weights=weights, by=keys)
    assert_groups_agree(fits, keys, X, y, weights, [0, 1, 300])


def test_many_loose_rows_do_not_fool_the_test_of_rank(rng):
    keys = np.where(rng.random(200_000) < 0.8, 0, np.arange(200_000) % 8000)
    X = (rng.random((len(keys), 1)) < 0.3) * [0.1, 0.7]
    with pytest.warns(Warning):
        assert fastols.fit(X, rng.normal(size=len(keys)), by=keys)[0].rank == 2


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "i2"])
@pytest.mark.parametrize("grouped", [False, True])
def test_odd_strides(rng, dtype, grouped):
    X, y = weak(rng)
    X = (X * 50).astype(dtype)
    records = np.zeros(ROWS, [("pad", "u1"), ("X", dtype, X.shape[1]), ("y", "f8")])
    records["X"], records["y"] = X, y
    keys = rng.integers(0, 1 + grouped, ROWS)
    answer = solve(X[keys == 0], y[keys == 0])
    for given in records["X"], X[::-1].copy()[::-1], np.asfortranarray(X[:, ::-1])[:, ::-1]:
        fit = fastols.fit(given, records["y"], by=keys if grouped else None)
        assert_agrees(fit[0] if grouped else fit, answer)


def test_overlapping_rows_and_weights_of_stride_zero(rng):
    lags = np.lib.stride_tricks.sliding_window_view(rng.normal(size=ROWS).cumsum(), 12)
    X, y, weights = lags[:, :-1], lags[:, -1], np.broadcast_to(3.0, len(lags))
    assert_agrees(fastols.fit(X, y, weights=weights), solve(X, y, weights))


def test_small_chunks_from_one_refilled_buffer(ordinary):
    X, y = ordinary(70_000)

    def chunks():
        a, b = np.empty((100, 3)), np.empty(100)
        for start in range(0, len(y), 100):
            a[:], b[:] = X[start : start + 100], y[start : start + 100]
            yield a, b

    fit = fastols.fit(chunks())
    assert_agrees(fit, solve(X, y))
    np.testing.assert_array_equal(fit.predict(chunks()), fit.predict(X))


def test_small_chunks_keep_their_own_types(rng):
    kinds = ["i1", "i1", "f8", "f8", "?", "f4", "u2", "f8"]
    chunks = [(rng.uniform(0, 9, (10, 2)).astype(kind), rng.normal(size=10)) for kind in kinds]
    assert_agrees(fastols.fit(chunks), solve(*map(np.concatenate, zip(*chunks, strict=True))))


def test_an_error_in_joined_chunks_names_its_own_chunk(ordinary):
    chunks = [ordinary(rows) for rows in (5, 9, 6000, 3, 7, 4)]
    chunks[4][0][6, 1] = np.nan
    with pytest.raises(DataError, match="row 6 of chunk 4, column 'x1'"):
        fastols.fit(chunks)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("noise", [1.0, 1e-7])
def test_the_float64_factor(rng, monkeypatch, intercept, noise):
    monkeypatch.setattr(direct, "SMALL", 0)
    monkeypatch.delattr(direct, "eliminate")
    X = rng.normal(size=(500, 20)) * np.geomspace(1e-20, 1e20, 20)
    y = (X / X.std(axis=0)).sum(axis=1) + noise * rng.normal(size=500)
    assert_agrees(fastols.fit(X, y, intercept=intercept), solve(X, y, intercept=intercept))


@pytest.mark.parametrize("noise", [1e-1, 1e-3, 1e-7])
@pytest.mark.parametrize("twin", [None, 1e-2, 1e-7])
@pytest.mark.parametrize("rows", [2100, 4500])
def test_wide_runs_go_on_from_a_failed_check(rng, noise, twin, rows):
    X = rng.normal(5, 1, (rows, 261))
    if twin:
        X[:, 133] = X[:, 7] + twin * X[:, 133]
    y = X @ rng.normal(size=261) + noise * rng.normal(size=rows)
    weights = rng.uniform(1, 2, rows) if rows > 3000 else np.ones(rows)
    assert_agrees(fastols.fit(X, y, weights=weights), by_the_exact_way(X, y, weights))


@pytest.mark.parametrize("twin", [3e-2, 1e-6])
@pytest.mark.parametrize("among", [(3, 359, 360), (130, 400, 725), (719, 721, 729)])
def test_the_check_sees_across_its_bands_and_strips(rng, twin, among):
    X = rng.normal(size=(2400, 730))
    a, b, c = among
    X[:, c] = X[:, a] - X[:, b] + twin * X[:, c]
    y = X[:, a] + rng.normal(size=2400)
    assert_agrees(fastols.fit(X, y), by_the_exact_way(X, y))


@pytest.mark.parametrize("shape", [(760, 300), (1700, 200), (2300, 300)])
def test_short_runs_that_are_wide_enough_for_the_fast_way(rng, shape):
    X, y = weak(rng, *shape, noise=1)
    assert_agrees(fastols.fit(X, y), by_the_exact_way(X, y))


def test_rounding_that_follows_the_rows_leaves_null_coefficients_alone():
    rng = np.random.default_rng(2)
    X, noise = rng.integers(0, 2, (40_000, 9)).astype(float), 8e-4 * rng.normal(size=40_000)
    y = X[:, 1] + noise / 10
    y[:1250] += 1.6e-3 + noise[:1250]
    assert_agrees(fastols.fit(X, y), solve(X, y), to=13)


def test_a_residual_that_is_large_only_in_the_prefix(rng):
    X = rng.normal(size=(80_000, 11))
    y = X @ np.linspace(1, 2, 11)
    y[:2560] += 0.025 * rng.normal(size=2560)
    assert_agrees(fastols.fit(X, y), solve(X, y))


@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize("late", [0, 3000])
def test_narrow_columns_give_the_same_bits_unpacked(ordinary, columns, late):
    X, y = ordinary(ROWS, columns)
    X[:late, 0] = 1  # a column is watched while it is constant
    strided = np.repeat(y, 2)[::2]
    fit = fastols.fit(np.asfortranarray(X), y)
    assert_identical(fit, fastols.fit(X, strided))
    assert_agrees(fit, solve(X, y))
    X[5000, 0] = np.inf
    with pytest.raises(DataError, match="row 5000, column 'x0'"):
        fastols.fit(np.asfortranarray(X), y)


@pytest.mark.parametrize("shape", [(100, 3), (310_000, 3), (320_000, 3), (7000, 300), (9000, 400)])
def test_the_short_cut_for_one_piece_changes_no_bit(ordinary, monkeypatch, shape):
    X, y = ordinary(*shape)
    fit = fastols.fit(X, y)
    monkeypatch.setattr("fastols.given.lone_batch", lambda *_: None)
    assert_identical(fit, fastols.fit(X, y))
