from decimal import Decimal, localcontext

import exact
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import fastols
from fastols.solve import direct, ridge

PATH = [1e-4, 1e-2, 1.0, 1e2, 1e5]


def exactly(X, y, penalty):
    """The intercept and slopes, from exact cross products."""
    with localcontext(prec=exact.PRECISION):
        limbs = exact._limbs(np.column_stack([np.ones(len(y)), X, y]).T.copy())
        gram = exact._cross(limbs, limbs)
        for j in range(1, len(gram) - 1):
            gram[j, j] += Decimal(penalty)
        for j in range(len(gram) - 1):
            exact._sweep(gram, j)
        return gram[:-1, -1].astype(float)


@pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt:RuntimeWarning:sklearn")
@pytest.mark.parametrize("shape", [(200, 4), (20_000, 6), (8, 30)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_agrees_with_scikit_learn(rng, shape, intercept, standardize):
    X = rng.normal(2, 1, shape) * rng.uniform(0.2, 5, shape[1])
    X[:, 1] = 4.0
    Y, w = X[:, [0, 2]] + rng.normal(size=(len(X), 2)), rng.uniform(0.5, 2, len(X))
    scale = StandardScaler().fit(X, sample_weight=w).scale_ if standardize else np.ones(shape[1])
    accumulator = fastols.Accumulator(intercept=intercept).update(X, Y, w)
    path = accumulator.solve(ridge=PATH[1:], standardize=standardize)
    for penalty, fit in zip(PATH[1:], path, strict=True):
        peer = Ridge(penalty, fit_intercept=intercept, solver="svd").fit(X / scale, Y, w)
        assert_allclose(fit.coef, (peer.coef_ / scale).T, rtol=1e-7, atol=1e-8)
        assert_allclose(fit.predict(X), peer.predict(X / scale), rtol=1e-8, atol=1e-8)
        assert_allclose(fit.ssr, w @ (Y - fit.predict(X)) ** 2, rtol=1e-9)
        alone = accumulator.solve(ridge=penalty, standardize=standardize)
        assert_allclose(fit.params, alone.params, rtol=1e-12, atol=1e-14)


def hard(kind, rng):
    X = rng.normal(size=(12 if kind == "wide" else 300, 20 if kind == "wide" else 5))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    if kind in ("scaled", "both"):
        X *= [1e-8, 1, 1e8, 1e-3, 1e5]
    if kind in ("collinear", "both"):
        X = np.column_stack([X, X[:, 2], X[:, 1] + X[:, 3]])
    if kind == "timestamp":
        X[:, 0] = 1.7e9 + 100 * X[:, 0]
    if kind == "powers":
        X = np.linspace(1, 10, len(X))[:, None] ** np.arange(1, 9)
    return X, y


@pytest.mark.parametrize("kind", ["scaled", "collinear", "both", "timestamp", "powers", "wide"])
@pytest.mark.parametrize("small", [0, direct.SMALL])
def test_a_hard_path_is_exact_from_one_factorisation(rng, monkeypatch, kind, small):
    monkeypatch.setattr(direct, "SMALL", small)
    X, y = hard(kind, rng)
    calls, regress = [], direct.regress
    monkeypatch.setattr(direct, "regress", lambda *given: calls.append(1) or regress(*given))
    for penalty, fit in zip(PATH, fastols.fit(X, y, ridge=PATH), strict=True):
        # Twin columns of size 1e8 are told apart by the last digits of the double-doubles.
        digits = 8 if kind == "both" else 12
        assert exact.digits(fit.params, exactly(X, y, penalty)) > digits, penalty
    assert len(calls) == 1


@pytest.mark.parametrize("least", [1e-6, 1e-3])
def test_an_ill_conditioned_path_is_exact_from_a_float64_factor(rng, monkeypatch, least):
    monkeypatch.setattr(direct, "SMALL", 0)
    monkeypatch.delattr(direct, "eliminate")
    X, y = rng.normal(size=(8, 20)), rng.normal(size=8)
    penalties = [least, 1.0, 1e9 * least]
    for penalty, fit in zip(penalties, fastols.fit(X, y, ridge=penalties), strict=True):
        assert exact.digits(fit.params, exactly(X, y, penalty)) > 14, penalty


@pytest.mark.parametrize("kind", ["plain", "repeated", "near", "offset", "scaled", "one large"])
def test_a_path_of_few_rows_is_exact_without_a_square_factor(rng, monkeypatch, kind):
    monkeypatch.setattr(ridge, "FEW_COLUMNS", 0)
    monkeypatch.delattr(direct, "regress")
    X, y = rng.normal(size=(9, 24)), rng.normal(size=9)
    if kind in ("repeated", "near"):
        X[5:] = X[:4] + 1e-4 * (kind == "near") * X[5:]
    if kind == "offset":
        X += 1e6
    if kind == "scaled":
        X *= np.geomspace(1e-9, 10, 24)
    if kind == "one large":
        X[:, 0], X[:, 1:] = 30 * X[:, 0], 1e-6 * (X[:, 1:2] + 0.01 * X[:, 1:])
    for penalty, fit in zip(PATH, fastols.fit(X, y, ridge=PATH), strict=True):
        assert exact.digits(fit.params, exactly(X, y, penalty)) > 13, penalty


@pytest.mark.parametrize("formula", ["y + z ~ . - g", "y ~ . - 1", "y ~ . - g | g"])
@pytest.mark.parametrize("standardize", [False, True])
def test_few_rows_give_what_the_square_factor_does(rng, monkeypatch, formula, standardize):
    data = {f"x{j}": rng.normal(j, 1, 20) for j in range(80)} | {"c": np.ones(20)}
    data |= {"y": rng.normal(size=20), "z": rng.normal(size=20), "g": list("abcd" * 5)}
    accumulator = fastols.Accumulator(formula, weights="x9").update(data)
    with monkeypatch.context() as patch:
        patch.delattr(direct, "regress")
        path = accumulator.solve(ridge=[1.0, 1e4], standardize=standardize)
    monkeypatch.setattr(ridge, "FEW_COLUMNS", 1000)
    for fit in path:
        square = accumulator.solve(ridge=fit.ridge, standardize=standardize)
        assert_allclose(fit.params, square.params, rtol=1e-12, atol=1e-20)
        assert_allclose(fit.ssr, square.ssr, rtol=1e-12)


def test_one_row_has_no_factor_of_few_rows(rng, capfd):
    fit = fastols.fit(rng.normal(size=(1, 100)), [3.0], ridge=1.0)
    assert fit.intercept == 3 and not fit.coef.any() and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("least", [5e-324, 1e-300, 1e-99, 1e-60])
def test_a_faint_path_leaves_an_empty_column_at_zero(rng, least, standardize):
    X, y = rng.normal(size=(50, 12)) * 1e-9, rng.normal(size=50)
    X[:, 3] = 0
    plain = fastols.fit(np.delete(X, 3, axis=1), y)
    for fit in fastols.fit(X, y, ridge=[least, 1e4 * least], standardize=standardize):
        assert_allclose(fit.coef, np.insert(plain.coef, 3, 0), rtol=1e-12)


@pytest.mark.parametrize("columns", [4, 8])
def test_a_vanishing_penalty_keeps_its_standardised_units(rng, columns):
    X, y = rng.normal(size=(4, columns)) * np.arange(1, columns + 1), rng.normal(size=4)
    faint, lost = (fastols.fit(X, y, ridge=value, standardize=True) for value in (1e-15, 1e-40))
    assert_allclose(lost.params, faint.params, rtol=1e-10)


def test_a_path_keeps_its_order_and_may_span_anything(ordinary):
    X, y = ordinary(100)
    penalties = [1e100, 0, 1e-300, 3, 1e12, 3, 1e-9]
    for penalty, fit in zip(penalties, fastols.fit(X, y, ridge=penalties), strict=True):
        assert fit.ridge == penalty
        assert exact.digits(fit.params, exactly(X, y, penalty)) > 13


def test_a_vanishing_penalty_gives_the_least_norm(ordinary):
    X, y = ordinary(100)
    X = np.column_stack([X, 2 * X[:, 0]])
    for fit in fastols.fit(X, y, ridge=[1e-40, 1e-38]):
        assert_allclose(fit.params, exactly(X, y, fit.ridge), rtol=1e-10)


def test_many_columns(rng):
    X = rng.normal(size=(600, 420))
    y = X[:, 0] + rng.normal(size=600)
    for fit in fastols.fit(X, y, ridge=[1, 100]):
        assert_allclose(fit.coef, Ridge(fit.ridge).fit(X, y).coef_, atol=1e-11)


@pytest.fixture
def frame(rng):
    x, z, y = rng.normal(size=(3, 300))
    g, k = rng.choice(list("abcd"), 300), rng.integers(0, 3, 300)
    return pd.DataFrame({"x": x, "z": 50 * z, "g": g, "k": k, "y": y + x + (g == "b")})


@pytest.mark.parametrize("standardize", [False, True])
def test_factors_in_groups(frame, standardize):
    frame = frame[(frame.k != 1) | (frame.g != "c")]
    fits = fastols.ols("y ~ x + z + g", frame, by="k", ridge=7, standardize=standardize)
    X = pd.get_dummies(frame[["x", "z", "g"]], drop_first=True).to_numpy(float)
    for k in range(3):
        rows = (frame.k == k).to_numpy()
        scale = StandardScaler(with_std=standardize).fit(X[rows]).scale_ if standardize else 1
        peer = Ridge(7).fit(X[rows] / scale, frame.y[rows])
        for params in fits.params[k], fits[k].params:
            assert_allclose(params, [peer.intercept_, *peer.coef_ / scale], atol=1e-12)
    assert np.isnan(fits.bse).all()


def test_absorbed_effects_are_not_penalised(frame):
    within = frame[["x", "z", "y"]] - frame.groupby("g")[["x", "z", "y"]].transform("mean")
    for fit in fastols.ols("y ~ x + z | g", frame, ridge=[2, 90]):
        assert_allclose(fit.params, Ridge(fit.ridge).fit(within[["x", "z"]], within.y).coef_)
        assert_allclose(np.sum(fit.residuals(frame) ** 2), fit.ssr)


def test_frequencies_repeat_rows(ordinary, rng):
    (X, y), w = ordinary(50), rng.integers(0, 4, 50)
    options = {"ridge": 5, "standardize": True}
    fit = fastols.fit(X, y, weights=w, weight_type="frequency", **options)
    assert_allclose(fit.params, fastols.fit(X.repeat(w, 0), y.repeat(w), **options).params)


def test_there_are_no_classical_tests(ordinary):
    fit = fastols.fit(*ordinary(50), ridge=np.array(2.0))
    assert np.isnan([*fit.bse, *fit.pvalues, fit.f_pvalue, fit.aic]).all()
    assert "p-values do not apply" in fit.summary()


def test_an_intercept_alone(frame):
    for fit in fastols.ols("y ~ 1", frame, ridge=[1, 10]):
        assert_allclose(fit.params, [frame.y.mean()])


@pytest.mark.parametrize("ridge", [-1, np.nan, np.inf, 1e200, [], "1", None, True, 1j, [[1, 2]]])
def test_bad_penalties(ordinary, ridge):
    with pytest.raises(fastols.OptionError, match="ridge"):
        fastols.fit(*ordinary(20), ridge=ridge)
