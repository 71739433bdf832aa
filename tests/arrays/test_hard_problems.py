"""Large problems that defeat the normal equations, against exact arithmetic."""

import numpy as np
import pytest
from exact import assert_agrees, digits, solve

import fastols

ROWS = 100_000


def response(rng, X, noise=1.0):
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    return standardised @ rng.uniform(1, 2, X.shape[1]) + noise * rng.normal(size=len(X))


def offsets(rng, X):
    X += np.geomspace(1e3, 1e12, X.shape[1])
    return response(rng, X) + 1e9


def sorted_timestamps(rng, X):
    X[:, 0] = 1.7e9 + np.sort(rng.uniform(0, 3e7, ROWS))
    return response(rng, X)


def timestamp_and_its_square(rng, X):
    X[:, 0] = 1.7e9 + np.sort(rng.uniform(0, 86_400, ROWS))
    X[:, 1] = X[:, 0] ** 2
    return response(rng, X)


def sorted_by_target(rng, X):
    y = response(rng, X, noise=1e-3)
    X[:] = X[np.argsort(y)]
    return np.sort(y)


def mixed_scales(rng, X):
    X *= np.geomspace(1e-60, 1e60, X.shape[1])
    return response(rng, X)


def outlying_first_row(rng, X):
    y = response(rng, X)
    X[0] = y[0] = 1e9
    return y


def scattered_outliers(rng, X):
    X[rng.choice(ROWS, 5)] *= 1e8
    return X.sum(axis=1) + rng.standard_cauchy(ROWS)


def level_shift(rng, X):
    X[61_803:] += 1e7
    return X.sum(axis=1) + rng.normal(size=ROWS)


def near_twins(rng, X):
    X[:, -1] = X[:, 0] + 1e-9 * X[:, -1]
    return response(rng, X)


def close_twins(rng, X):
    """Correlated just enough to sit near the limit of what float64 sums can be trusted with."""
    X[:, -1] = X[:, 0] + 0.05 * X[:, -1]
    return response(rng, X)


def late_collinearity(rng, X):
    late = X[ROWS // 2 :]
    late[:, 0] *= 1e7
    late[:, -1] += late[:, 0]
    return response(rng, X)


def common_factor(rng, X):
    X += 1e5 * rng.normal(size=(ROWS, 1))
    return response(rng, X)


def polynomial(rng, X):
    X[:] = rng.uniform(10, 11, (ROWS, 1)) ** np.arange(1, X.shape[1] + 1)
    return response(rng, X)


def rare_dummies(rng, X):
    X[:] = rng.random(X.shape) < 1e-4
    return response(rng, X)


def rsquared_near_one(rng, X):
    return response(rng, X, noise=1e-8)


NARROW = [
    offsets,
    sorted_timestamps,
    timestamp_and_its_square,
    sorted_by_target,
    mixed_scales,
    outlying_first_row,
    scattered_outliers,
    level_shift,
    near_twins,
    close_twins,
    late_collinearity,
    common_factor,
    polynomial,
    rare_dummies,
    rsquared_near_one,
]
CASES = [(build, 5, weighted) for build in NARROW for weighted in (False, True)]
CASES += [(offsets, 61, False), (late_collinearity, 64, True), (rsquared_near_one, 67, False)]


@pytest.mark.parametrize(("build", "columns", "weighted"), CASES)
def test_eleven_digits(rng, build, columns, weighted):
    X = rng.normal(size=(ROWS, columns))
    y = build(rng, X)
    weights = rng.lognormal(0, 2, ROWS) if weighted else None
    answer = solve(X, y, weights)

    assert_agrees(fastols.fit(X, y, weights=weights), answer)
    assert_agrees(fastols.fit(np.asfortranarray(X), y, weights=weights), answer)

    arrays = (X, y, weights) if weighted else (X, y)
    one_shot = zip(*(np.array_split(array, 7) for array in arrays), strict=True)
    assert_agrees(fastols.fit(one_shot), answer)


@pytest.mark.parametrize("build", [offsets, sorted_timestamps, near_twins, rsquared_near_one])
def test_without_an_intercept(rng, build):
    X = rng.normal(size=(ROWS, 4))
    y = build(rng, X)
    assert_agrees(fastols.fit(X, y, intercept=False), solve(X, y, intercept=False))


def test_a_few_rows_outweigh_the_rest(ordinary):
    X, y = ordinary(ROWS)
    weights = np.ones(ROWS)
    weights[[17, 70_001]] = 1e14
    assert_agrees(fastols.fit(X, y, weights=weights), solve(X, y, weights))


@pytest.mark.parametrize("weight", [1e12, 1e22, 1e26])
@pytest.mark.parametrize("row", [0, 17])
def test_one_row_outweighs_the_rest(rng, rows, weight, row):
    X, weights = rng.normal(size=(rows, 3)), np.ones(rows)
    y = response(rng, X)
    weights[row] = weight
    answer = solve(X, y, weights)
    assert_agrees(fastols.fit(X, y, weights=weights), answer)
    parts = zip(*(np.array_split(array, 3) for array in (X, y, weights)), strict=True)
    assert_agrees(fastols.fit(parts), answer)


def test_a_heavy_row_does_not_round_the_others_without_an_intercept(rng):
    X, weights = 1e-9 * rng.normal(size=(200, 3)), np.ones(200)
    y = X @ [1, 2, 3] + 1e-9 * rng.normal(size=200)
    X[0], y[0], weights[0] = [1, 0, 0], 1, 1e12
    fit, answer = (f(X, y, weights=weights, intercept=False) for f in (fastols.fit, solve))
    assert digits(fit.params, answer.params, answer.bse) > 11


@pytest.mark.parametrize("weight", 10.0 ** np.array([16, 20, 22, 24, 28, 32, 40, 80]))
@pytest.mark.parametrize("heavy", [[0], [0, 9]])
@pytest.mark.parametrize("kind", ["plain", "no intercept", "groups"])
def test_heavy_rows_are_fitted_right_or_refused(ordinary, weight, heavy, kind):
    X, y = ordinary(3000)
    weights, intercept = np.ones(3000), kind != "no intercept"
    weights[heavy] = weight
    keys = np.zeros(3000, int) if kind == "groups" else None
    try:
        fit = fastols.fit(X, y, weights=weights, intercept=intercept, by=keys)
    except fastols.DataError as error:
        assert weight >= 1e20 and "too uneven" in str(error)
    except fastols.CollinearityWarning:
        assert weight >= 1e28
    else:
        # Without an intercept a heavy row looks like a large offset, which is refused later.
        answer = solve(X, y, weights, intercept=intercept)
        assert_agrees(fit if keys is None else fit[0], answer, to=11 if intercept else 9.5)


def test_a_narrow_kernel_of_weights_is_no_reason_to_refuse(rng):
    t = np.linspace(-30, 30, 3000)
    X, weights = np.column_stack([1.7e9 + t / 10, t**2]), np.exp(-(t**2) / 2)
    y = t + rng.normal(size=3000)
    assert_agrees(fastols.fit(X, y, weights=weights), solve(X, y, weights))
    assert digits(fastols.fit(X[:, 1:], 2 + 3 * t**2, weights=weights).params, [2, 3]) > 13
    with pytest.warns(fastols.CollinearityWarning):
        assert fastols.fit(X[:, [1, 1]], y, weights=weights).rank == 2


def test_nor_are_decaying_weights(rng):
    weights, levels = 0.9 ** np.arange(1000), np.eye(3)[rng.integers(0, 3, 1000)]
    X, y = rng.normal(size=(1000, 500)), rng.normal(size=1000)
    assert fastols.fit(X, y, weights=weights, ridge=1.0).ssr > 0
    with pytest.warns(fastols.CollinearityWarning):
        assert fastols.fit(levels, levels @ [1, 2, 5], weights=weights).rank == 3
    X = np.column_stack([np.ones(1000), 1.7e9 + 0.01 * np.arange(1000)])
    y = X[:, 1] + 0.1 * y
    fit, answer = (f(X, y, weights=weights, intercept=False) for f in (fastols.fit, solve))
    assert digits(fit.params, answer.params, answer.bse) > 10


def test_wild_rows_of_weight_zero_leave_no_trace(ordinary, rng):
    X, y = ordinary(ROWS)
    weights = rng.integers(0, 3, ROWS)
    weights[:20_000] = 0
    answer = solve(X, y, weights)
    X[weights == 0] = y[weights == 0] = 1e100
    assert_agrees(fastols.fit(X, y, weights=weights), answer)


def test_each_target_keeps_its_own_residual_sum(rng):
    X = rng.normal(size=(ROWS, 3))
    Y = np.column_stack([response(rng, X, noise) for noise in (1.0, 1e-8, 1e-4)])
    fit = fastols.fit(X, Y)
    for target, y in enumerate(Y.T):
        answer = solve(X, y)
        assert digits(fit.params[:, target], answer.params, floor=answer.bse) >= 11
        assert digits(fit.ssr[target], answer.ssr) >= 11


def test_perfect_fit(rng, rows):
    X = rng.integers(-1000, 1000, (rows, 3))
    fit = fastols.fit(X, 7 + X @ [1, -2, 3])
    assert digits(fit.params, [7, 1, -2, 3]) >= 15
    assert 0 <= fit.mse < 1e-20
    assert fit.rsquared == 1
