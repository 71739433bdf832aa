"""Robust and clustered errors against published values, statsmodels and exact arithmetic."""

import json
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from exact import assert_identical, digits
from scipy import stats

import fastols

HC = ["HC0", "HC1", "HC2", "HC3"]
KINDS = [*HC, "a", "ab"]  # the letters name the columns to cluster by
X4, Y4 = np.array([0.0, 1, 2, 3]), np.array([1.0, 3, 2, 6])


def sample(rng, n=600):
    data = pd.DataFrame({"x": rng.normal(3, 2, n), "z": rng.normal(size=n)})
    data["a"], data["b"] = rng.integers(40, size=n), rng.integers(25, size=n)
    data["g"], data["h"] = rng.choice(list("pqrs"), n), rng.choice(list("uv"), n)
    data["w"], data["f"] = rng.uniform(0.2, 3, n), rng.integers(4, size=n)
    shared = rng.normal(size=40)[data.a] + rng.normal(size=25)[data.b]
    data["y"] = 1 + data.x + shared + rng.normal(size=n) * (1 + abs(data.z))
    data["v"] = 1e6 * (data.z + rng.normal(size=n) * data.x)
    return data


@pytest.fixture
def data(rng):
    return sample(rng)


def named(kind):
    return {"cov_type": kind} if kind in HC else {"cluster": list(kind)}


def arrays(kind, data):
    return {"cov_type": kind} if kind in HC else {"cluster": [data[c].to_numpy() for c in kind]}


def peer(formula, data, kind, weights=None):
    """Weighted by scaling the rows, since the leverages of statsmodels' WLS are not documented."""
    model = smf.ols(formula, data)
    root = np.sqrt(data[weights].to_numpy()) if weights else np.ones(len(data))
    model = sm.OLS(
        root * model.endog, pd.DataFrame(model.exog * root[:, None], columns=model.exog_names)
    )
    if kind in HC:
        return model.fit(cov_type=kind, use_t=True)
    groups = data[list(kind)].to_numpy().astype(int).squeeze()
    return model.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)


def assert_matches(fit, expected):
    order = fit.names if set(fit.names) == set(expected.params.index) else expected.params.index
    covariance = expected.cov_params().loc[order, order].to_numpy()
    errors = np.sqrt(covariance.diagonal())
    assert digits(fit.params, expected.params[order], floor=errors) > 9
    assert digits(fit.bse, errors) > 9
    assert digits(fit.cov_params(), covariance, floor=np.outer(errors, errors)) > 9
    assert digits(fit.pvalues, expected.pvalues[order], floor=1e-6) > 8
    assert digits(fit.conf_int(), expected.conf_int().loc[order], floor=errors[:, None]) > 9


def test_known_cases():
    assert fastols.fit(X4, Y4, cov_type="HC1").bse[1] == pytest.approx(0.463897, abs=5e-7)
    counted = fastols.fit(X4, Y4, weights=[2, 1, 3, 1], weight_type="frequency", cov_type="HC1")
    assert counted.bse[1] == pytest.approx(0.471319, abs=5e-7)
    fit = fastols.fit([*X4, 4], [*Y4, np.nan], cluster=list("aabbb"), missing="drop")
    assert fit.bse[1] == pytest.approx(0.244949, abs=5e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x - 1", "y ~ x * g + h", "y ~ g + z:h - 1"])
def test_formulas_match_statsmodels(data, formula, weights, kind):
    fit = fastols.ols(formula, data, weights=weights, **named(kind))
    assert_matches(fit, peer(formula, data, kind, weights))
    assert fit.passes == 2


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_array_matches_statsmodels(rng, tmp_path, kind):
    data = sample(rng, 70_000)
    X, y, w = data[["x", "z"]].to_numpy(), data.y.to_numpy(), data.w.to_numpy()
    expected, options = peer("y ~ x + z", data, kind, "w"), arrays(kind, data)
    chunks = [(X[s], y[s], w[s]) for s in (slice(0), slice(7), slice(7, 900), slice(900, None))]
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y)
    assert_matches(fastols.fit(X, y, weights=w, **options), expected)
    assert_matches(fastols.fit(chunks, **options), expected)
    assert_matches(fastols.fit(lambda: iter(chunks), **options), expected)
    assert_matches(
        fastols.fit(tmp_path / "X.npy", tmp_path / "y.npy", weights=w, **options), expected
    )


@pytest.mark.parametrize("kind", KINDS)
def test_frequencies_are_repeated_rows(data, kind):
    fit = fastols.ols("y ~ x + g", data, weights="f", weight_type="frequency", **named(kind))
    repeated = data.loc[data.index.repeat(data.f)].reset_index()
    assert_matches(fit, peer("y ~ x + g", repeated, kind))


@pytest.mark.parametrize("kind", KINDS)
def test_each_target_has_its_own_errors(data, kind):
    both = fastols.ols("y + v ~ x + g", data, **named(kind))
    for t, target in enumerate("yv"):
        expected = peer(f"{target} ~ x + g", data, kind)
        assert digits(both.bse[:, t], expected.bse[both.names]) > 9
        assert digits(both.fvalue[t], np.squeeze(expected.fvalue)) > 9
        assert digits(both.f_pvalue[t], np.squeeze(expected.f_pvalue)) > 8


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("collinear", ["drop", "minnorm"])
def test_redundant_columns_cost_nothing(data, kind, collinear):
    with pytest.warns(fastols.CollinearityWarning):
        fit = fastols.ols("y ~ x + I(2 * x) + z", data, collinear=collinear, **named(kind))
    expected = peer("y ~ x + z", data, kind)
    errors = expected.bse.to_numpy()
    x = errors[1] if collinear == "drop" else np.nan
    assert digits(fit.bse, [errors[0], x, np.nan, errors[2]]) > 9
    if collinear == "drop":
        assert digits(fit.fvalue, np.squeeze(expected.fvalue)) > 9


@pytest.mark.parametrize("kind", KINDS)
def test_missing_rows_and_zero_weights_do_not_count(data, kind):
    data.loc[::7, "x"] = data.loc[::11, "y"] = data.loc[::13, "w"] = np.nan
    data.loc[::17, "g"] = None
    data.loc[data.a == 3, "w"] = 0
    fit = fastols.ols("y ~ x + g", data, weights="w", **named(kind))
    assert_matches(fit, peer("y ~ x + g", data.dropna().query("w > 0"), kind, "w"))


def test_a_row_without_a_cluster_is_missing(data):
    data["a"] = data.a.mask(data.index % 9 == 0)
    fit = fastols.ols("y ~ x", data, cluster="a")
    assert_matches(fit, peer("y ~ x", data.dropna(), "a"))
    assert fit.n_dropped == 67
    assert "67 dropped for missing values (cluster labels)" in fit.summary()
    with pytest.raises(fastols.DataError, match=r"row 0.*missing"):
        fastols.fit(data[["x"]], data.y, cluster=data.a)
    with pytest.raises(fastols.DataError, match="67 rows of the fit had no cluster"):
        fastols.ols("y ~ x", data).robust(data, cluster="a")


@pytest.mark.parametrize("kind", KINDS)
def test_each_group_has_the_errors_of_its_lone_fit(rng, kind):
    data = sample(rng, 3000)
    data["y"] *= np.where(data.h == "u", 1e-20, 1e20)
    fits = fastols.ols("y ~ x + g", data, by="h", weights="w", **named(kind))
    tidy = fits.tidy().to_pandas()
    for i, (key, rows) in enumerate(data.groupby("h")):
        assert_matches(fits[key], peer("y ~ x + g", rows, kind, "w"))
        assert digits(fits.bse[i], fits[key].bse) > 11
        assert digits(tidy.p[tidy.h == key], fits[key].pvalues) > 9
    plain = fastols.fit(data[["x"]], data.y, by=data.h, **arrays(kind, data))
    assert_matches(plain["u"], peer("y ~ x", data[data.h == "u"], kind))


def exact_errors(X, y, kind, clusters):
    with localcontext(prec=80):
        exact = np.vectorize(Decimal, [object])
        X, y = exact(np.column_stack([np.ones(len(y)), X])), exact(y)
        n, k = X.shape
        both = np.hstack([X.T @ X, exact(np.eye(k))])
        for j in range(k):
            pivot = both[j] / both[j, j]
            both -= np.outer(both[:, j], pivot)
            both[j] = pivot
        influence = X @ both[:, k:]
        residuals = y - X @ (y @ influence)
        if kind == "HC3":
            residuals /= 1 - (influence * X).sum(axis=1)
        scores, factor = (influence * residuals[:, None]).astype(float), 1
    if kind == "a":
        scores = pd.DataFrame(scores).groupby(clusters).sum().to_numpy()
        factor = len(scores) / (len(scores) - 1) * (n - 1) / (n - k)
    return np.sqrt(factor * np.square(scores).sum(axis=0))


@pytest.mark.parametrize("kind", ["HC0", "HC3", "a"])
def test_accurate_beside_a_timestamp_and_its_square(rng, kind):
    data = sample(rng, 100_000)
    t = 1.7e9 + np.sort(rng.uniform(0, 86_400, len(data)))
    X, y = np.column_stack([t, t * t]), data.y.to_numpy() + 1e-4 * t
    fit = fastols.fit(X, y, **arrays(kind, data))
    assert digits(fit.bse, exact_errors(X, y, kind, data.a.to_numpy())) > 9


@pytest.mark.parametrize("kind", ["HC0", "HC3", "a"])
def test_accurate_with_a_timestamp_for_each_level(rng, kind):
    data = sample(rng, 2000)
    data["t"] = 1.7e9 + rng.uniform(0, 86_400, len(data))
    data["y"] += np.where(data.h == "u", 1e-2, -1e-2) * (data.t - 1.7e9)
    v = (data.h == "v").to_numpy(float)
    X = np.column_stack([data.t, v, v * data.t])
    fit = fastols.ols("y ~ t * h", data, **named(kind))
    assert digits(fit.bse, exact_errors(X, data.y.to_numpy(), kind, data.a.to_numpy())) > 9


@pytest.mark.parametrize("unit", [1e-100, 1e100])
@pytest.mark.parametrize("kind", ["HC1", "a"])
def test_units_do_not_matter(data, kind, unit):
    expected = fastols.ols("y ~ x", data, weights="w", **named(kind))
    for column in "xyw":
        scaled = data.assign(**{column: data[column] * unit})
        fit = fastols.ols("y ~ x", scaled, weights="w", **named(kind))
        assert digits(fit.tvalues, expected.tvalues) > 11


@pytest.mark.parametrize("kind", ["HC3", "ab"])
def test_threads_change_no_bit(rng, kind):
    data = sample(rng, 300_000)
    one, many = (fastols.ols("y ~ x + g", data, threads=t, **named(kind)) for t in (1, 4))
    assert_identical(one, many)


@pytest.mark.parametrize("kind", ["HC3", "a"])
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_intervals_use_the_robust_covariance(data, kind, interval):
    new = data[:20]
    found = fastols.ols("y ~ x + z", data, **named(kind)).predict(new, interval=interval, alpha=0.1)
    expected = peer("y ~ x + z", data, kind)
    frame = expected.get_prediction(sm.add_constant(new[["x", "z"]]))
    df = expected.df_resid if kind in HC else 39
    margin = stats.t.isf(0.05, df) * (frame.se_obs if interval == "prediction" else frame.se_mean)
    assert digits(found, frame.predicted_mean[:, None] + np.outer(margin, [0, -1, 1])) > 9


def test_the_summary_says_which_errors_it_shows(data):
    assert (
        "robust (HC3), exact from a second pass"
        in fastols.ols("y ~ x", data, cov_type="hc3").summary()
    )
    fit = fastols.ols("y ~ x", data, cluster=["a", "b"])
    assert "clustered by a (40 clusters) and b (25 clusters)" in fit.summary()
    assert "F(1, 24)" in fit.summary()
    assert json.loads(json.dumps(fit.to_dict()))["n_clusters"] == {"a": 40, "b": 25}


def test_a_negative_two_way_variance_is_explained():
    a, b = np.indices((4, 4)).reshape(2, -1)
    fit = fastols.ols("y ~ 1", {"y": (-1.0) ** (a + b), "a": a, "b": b}, cluster=["a", "b"])
    assert np.isnan(fit.bse).all()
    assert "negative" in fit.summary()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("way", ["fast", "deflated", "exact", "late exact"])
def test_one_sweep_agrees_with_the_steps(rng, way, weighted):
    """A row with a missing value sends its piece through the steps."""
    X = rng.normal(50, 1, (9001, 11))
    rest = slice(400 * (way == "late exact"), None)
    close = {"fast": 0, "deflated": 1}.get(way, 5)
    X[:400] = 50 + (X[:400] - 50) * (1e-3 if way == "late exact" else 1)
    X[rest, 1 : 1 + close] = X[rest, :1] + 1e-6 * X[rest, 1 : 1 + close]
    y = X[:, :2] + rng.normal(size=(len(X), 2)) * X[:, -1:]
    y[-1], w = np.nan, rng.uniform(1, 9, len(X)) if weighted else None
    steps = fastols.fit(X, y, weights=w, cov_type="HC1", missing="drop")
    sweep = fastols.fit(X[:-1], y[:-1], weights=w[:-1] if weighted else None, cov_type="HC1")
    assert digits(sweep.bse, steps.bse) > 9


def test_one_sweep_notices_a_weight_that_turned_negative(ordinary):
    (X, y), w = ordinary(500), np.ones(500)
    fit = fastols.fit(X, y, weights=w)
    w[3] = -1
    with pytest.raises(fastols.DataError, match="499 usable rows"):
        fit.robust(X, y, weights=w, cov_type="HC1")
