"""Absorbed effects against explicit dummies and pyfixest."""

import pickle
import tracemalloc
import warnings

import exact
import numpy as np
import pandas as pd
import pytest
from exact import assert_agrees, assert_identical, digits
from scipy import sparse
from scipy.sparse.linalg import splu

import fastols
from fastols.solve import support


def panel(rng, n=700):
    """Unbalanced, with no singletons. `a` is nested in `state`."""
    data = pd.DataFrame({"a": (30 * rng.random(n) ** 2).astype(int), "b": rng.integers(9, size=n)})
    data["c"], data["g"] = rng.choice(list("pqrs"), n), rng.choice(list("uvw"), n)
    data["state"], data["w"], data["f"] = (
        data.a // 3,
        rng.uniform(0.1, 4, n),
        rng.integers(4, size=n),
    )
    data["x"], data["z"] = rng.normal(size=n) + data.a / 9, rng.normal(size=n) - data.b
    noise = rng.normal(size=n) * (1 + data.b / 4)
    return data.assign(y=data.x - 2 * data.z + np.sin(data.a) + np.cos(data.b) + noise)


@pytest.fixture
def data(rng):
    return panel(rng)


def with_singletons(data):
    """Five more rows, of which the last three are alone only once the first two have gone."""
    chain = data[:5].assign(a=[100, 102, 101, 101, 102], b=[100, 0, 100, 101, 101])
    return pd.concat([data, chain.assign(state=chain.a // 3)], ignore_index=True)


def dummies(data, factors, weights=None):
    """The exact fit of y on x, z and an indicator for each level; the slopes come last."""
    X = pd.get_dummies(data[list(factors)].astype(str)).assign(x=data.x, z=data.z)
    return exact.solve(X.to_numpy(float), data.y, weights and data[weights])


def test_known_cases():
    data = {"x": [0, 1, 2, 3, 9], "y": [1, 3, 2, 6, 50], "g": list("aabbc")}
    with pytest.warns(fastols.CollinearityWarning, match="'z' is absorbed by 'g'"):
        fit = fastols.ols("y ~ x + z | g", data | {"z": [0.1, 0.1, 0.7, 0.7, 1]})
    assert digits(fit.params, [3, np.nan]) > 14
    assert (fit.nobs, fit.n_singletons, fit.n_dropped, fit.df_resid) == (4, 1, 1, 1)
    assert "1 singleton dropped" in fit.summary()


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", ["a", "ab", "abc"])
def test_matches_explicit_dummies(data, factors, weights):
    fit = fastols.ols(f"y ~ x + z | {' + '.join(factors)}", data, weights=weights)
    expected = dummies(data, factors, weights)
    assert_agrees(fit, expected._replace(params=expected.params[-2:], bse=expected.bse[-2:]))
    terms = " + ".join(f"C({name})" for name in factors)
    full = fastols.ols(f"y ~ x + z + {terms}", data, weights=weights)
    for name in "df_resid", "rsquared", "rsquared_adj", "llf", "aic":
        assert digits(getattr(fit, name), getattr(full, name)) > 11, name
    assert digits(fit.fvalue, full.wald_test("x, z").fvalue) > 11
    assert digits(fit.predict(data), full.predict(data), floor=1) > 10
    for kind in "HC0", "HC1":
        assert (
            digits(fit.robust(data, cov_type=kind).bse, full.robust(data, cov_type=kind).bse[1:3])
            > 10
        )
    effects = fit.fixed_effects()
    for name in factors[1:]:
        contrasts = [
            b for term, b in zip(full.names, full.params, strict=True) if f"C({name})" in term
        ]
        assert digits(list(effects[name].values()), [0, *contrasts], floor=1) > 10
    by_hand = data[["x", "z"]] @ fit.params + sum(data[f].map(effects[f]) for f in factors)
    assert digits(by_hand, full.predict(data), floor=1) > 10


@pytest.mark.parametrize("errors", ["iid", "hetero", "a", "b", "state", "g", "a+b", "state+b"])
@pytest.mark.parametrize(("factors", "weights"), [("a", None), ("a + b", "w"), ("a + b + c", None)])
def test_matches_pyfixest(data, factors, weights, errors):
    data, formula = with_singletons(data), f"y ~ x + z | {factors}"
    options = {"iid": {}, "hetero": {"cov_type": "HC1"}}.get(errors, {"cluster": errors.split("+")})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pyfixest = pytest.importorskip("pyfixest")
        vcov = {"CRV1": errors} if "cluster" in options else errors
        peer = pyfixest.feols(formula, data, vcov, weights=weights, fixef_tol=1e-12)
    fit = fastols.ols(formula, data, weights=weights, **options)
    assert fit.nobs == peer._N
    assert digits([fit.params, fit.bse], [peer.coef(), peer.se()]) > 8
    assert digits(fit.conf_int(), peer.confint()) > 8
    assert digits([fit.rsquared, fit.rsquared_within], [peer._r2, peer._r2_within]) > 8


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": ["state", "b"]}])
@pytest.mark.parametrize("factors", ["a + b", "c + b + a"])
def test_singletons_leave_no_trace(data, factors, options):
    more = with_singletons(data)
    more.loc[len(data) :, "y"] *= 1e3
    fit, clean = (
        fastols.ols(f"y ~ x | {factors}", d, weights="w", **options) for d in (more, data)
    )
    assert_agrees(fit, clean)
    assert (fit.n_singletons, fit.n_clusters) == (5, clean.n_clusters)
    for name in "nobs", "df_resid", "rsquared", "rsquared_within", "llf":
        assert digits(getattr(fit, name), getattr(clean, name)) > 10, name
    assert fit.fixed_effects()["b"] == pytest.approx(clean.fixed_effects()["b"])


def test_nothing_but_singletons_is_an_error(data):
    with pytest.raises(fastols.DataError, match="every row is alone"):
        fastols.ols("y ~ x | w", data)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "state"}])
def test_frequencies_are_repeated_rows(data, options):
    data = with_singletons(data)
    data.loc[len(data) - 5 :, "f"] = [1, 1, 1, 2, 1]
    fit = fastols.ols("y ~ x | a + b", data, weights="f", weight_type="frequency", **options)
    repeated = fastols.ols("y ~ x | a + b", data.loc[data.index.repeat(data.f)], **options)
    assert_agrees(fit, repeated)
    assert (fit.nobs, fit.n_singletons) == (repeated.nobs, repeated.n_singletons)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1"])
@pytest.mark.parametrize("terms", ["x + g", "x * g", "x:g + z", "g * c"])
def test_factors_and_interactions_beside_absorbed_ones(data, terms, kind):
    data.loc[::9, "x"], data["a"] = np.nan, data.a.mask(data.index % 31 == 0)
    fit = fastols.ols(f"y + w ~ {terms} | a + b", data, cov_type=kind)
    full = fastols.ols(f"y + w ~ {terms} + C(a) + C(b)", data, cov_type=kind)
    for name in fit.names:
        assert digits(fit[name][:2], full[name][:2], floor=full[name].std_error) > 10


@pytest.mark.parametrize("options", [{}, {"cluster": "state"}])
def test_effects_alone(data, options):
    fit = fastols.ols("y ~ 1 | a", data, **options)
    assert fit.names == [] and len(fit.tidy()) == 0
    assert fit.fixed_effects()["a"] == pytest.approx(dict(data.groupby("a").y.mean()))
    assert fit.rsquared == pytest.approx(fastols.ols("y ~ C(a)", data).rsquared)
    assert "a (30 levels)" in fit.summary() and "Estimate" not in fit.summary()
    assert fit.to_dict()["params"] == []


@pytest.mark.parametrize("size", [1e6, 1e11])
def test_huge_effects_cost_no_digits(rng, rows, size):
    data = panel(rng, max(rows, 700))
    data["y"] += size * (np.sin(data.a) + data.b)
    data["x"] += 1e7 * np.cos(data.a)
    expected = dummies(data, "ab")
    fit = fastols.ols("y ~ x + z | a + b", data)
    assert_agrees(fit, expected._replace(params=expected.params[-2:], bse=expected.bse[-2:]), to=7)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1"])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("sin(a)", "absorbed by 'a' and 'b'"),
        ("sin(a) + 1e4 * cos(b) + 1.7e9", "absorbed by 'a' and 'b'"),
        ("0.1 + 0 * a", "absorbed by 'a' and 'b'"),
        ("x / 3 + sin(a) + b / 7", "a combination of 'x' and the absorbed effects"),
    ],
)
def test_what_the_factors_absorb_is_named(rng, rows, column, message, kind):
    data = panel(rng, max(rows, 700)).eval(f"r = {column}")
    with pytest.warns(fastols.CollinearityWarning, match=f"'r' is {message}"):
        fit = fastols.ols("y ~ x + r + z | a + b", data, weights="w", cov_type=kind)
    clean = fastols.ols("y ~ x + z | a + b", data, weights="w", cov_type=kind)
    assert digits(fit.params, np.insert(clean.params, 1, np.nan)) > 10
    assert digits(fit.bse, np.insert(clean.bse, 1, np.nan)) > 10


def test_a_disconnected_panel(data):
    data["b"] += 10 * (data.a % 2)
    fit, expected = fastols.ols("y ~ x + z | a + b", data), dummies(data, "ab")
    assert digits([*fit.params, fit.ssr], [*expected.params[-2:], expected.ssr]) > 11
    effects = fit.fixed_effects()
    assert effects["b"][0] == effects["b"][10] == 0
    by_hand = data[["x", "z"]] @ fit.params + data.a.map(effects["a"]) + data.b.map(effects["b"])
    assert digits(by_hand, fit.predict(data), floor=1) > 10
    new = {"x": [0] * 3, "z": [0] * 3, "a": [0, 0, 99], "b": [1, 11, 1]}
    with pytest.warns(fastols.FastOLSWarning, match="NaN for 2 rows"):
        assert np.isnan(fit.predict(new)).tolist() == [False, True, True]


@pytest.mark.parametrize("links", [300, 40_000])
def test_a_long_chain(rng, links):
    """Each pair of levels has an effect of its own, so demeaning by pair gives the answer."""
    pair = np.arange(2 * links).repeat(2)
    data = pd.DataFrame({"a": pair // 2, "b": (pair + 1) // 2})
    data["x"] = rng.normal(size=len(pair)) + pair / 10
    data["y"] = data.x + rng.normal(size=len(pair)) + 1e3 * np.sin(pair / 999)
    data["r"] = np.sqrt(data.a) - data.b / 3
    tracemalloc.start()
    with pytest.warns(fastols.CollinearityWarning, match="'r' is absorbed"):
        fit = fastols.ols("y ~ x + r | a + b", data.sample(frac=1, random_state=0), cov_type="HC1")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    expected = fastols.ols("y ~ x | pair", data.assign(pair=pair), cov_type="HC1")
    assert digits([fit.params[0], fit.bse[0]], [*expected.params, *expected.bse]) > 9
    assert peak < 1e7 + 4000 * links


def test_states_merge_and_pickle(data):
    data = with_singletons(data).sort_values("a")
    formula = "y ~ x + g | a + b"
    parts = [fastols.Accumulator(formula).update(part) for part in (data[300:], data[:300])]
    merged = pickle.loads(pickle.dumps(parts[0])).merge(parts[1])
    assert_identical(merged.solve(), merged.solve())
    fit = pickle.loads(pickle.dumps(merged.solve())).robust(data, cluster="state")
    assert_agrees(fit, fastols.ols(formula, data, cluster="state"))


def test_threads_change_no_bit(rng):
    data = panel(rng, 300_000)
    one, many = (fastols.ols("y ~ x | a + b", data, cluster="state", threads=t) for t in (1, 4))
    assert_identical(one, many)


def test_what_cannot_be_exact_is_refused(data):
    for kind in "HC2", "HC3":
        with pytest.raises(fastols.OptionError, match=f"{kind} needs each row's leverage"):
            fastols.ols("y ~ x | a", data, cov_type=kind)
    with pytest.raises(fastols.OptionError, match="by= cannot go with absorbed"):
        fastols.ols("y ~ x | a", data, by="g")
    with pytest.raises(fastols.OptionError, match="intervals"):
        fastols.ols("y ~ x | a", data).predict(data, interval="confidence")
    with pytest.raises(fastols.OptionError, match="absorbs no factor"):
        fastols.ols("y ~ x", data).fixed_effects()


def test_failing_to_converge_is_an_error(data, monkeypatch):
    monkeypatch.setattr("fastols.solve.absorb.ROUNDS", 0)
    with pytest.raises(fastols.ConvergenceError, match="did not converge"):
        fastols.ols("y ~ x | a + b", data)


def test_a_wild_singleton_does_not_move_r_squared(data):
    more = with_singletons(data)
    more.loc[len(data) :, "y"] = 1e9
    fit, clean = (fastols.ols("y ~ x | a + b", rows) for rows in (more, data))
    assert digits(fit.rsquared, clean.rsquared) > 7


def test_a_tail_does_not_fill_in_a_well_connected_core(rng, monkeypatch):
    def counting(*args, **options):
        factors.append(splu(*args, **options))
        return factors[-1]

    core, pair, factors = 1500, np.arange(2000).repeat(2), []
    a = np.r_[rng.integers(8 * core, size=40 * core), 8 * core + pair // 2]
    b = np.r_[rng.integers(core, size=40 * core), core - 1 + (pair + 1) // 2]
    x = rng.normal(size=len(a))
    monkeypatch.setattr("fastols.solve.support.splu", counting)
    fit = fastols.ols("y ~ x | a + b", {"a": a, "b": b, "x": x, "y": 2 * x + np.sqrt(a) + b})
    assert digits(fit.params, [2]) > 11
    assert sum(factor.nnz for factor in factors) < 5 * len(a)


def test_uneven_weights_do_not_fill_in_three_factors(rng, monkeypatch):
    def counting(*args, **options):
        factors.append(splu(*args, **options))
        return factors[-1]

    n, factors = 30_000, []
    a, b, c = rng.integers([[3000], [2000], [1500]], size=(3, n))
    data = {"a": a, "b": b, "c": c, "x": rng.normal(size=n), "w": rng.lognormal(0, 4, n)}
    data["y"] = 2 * data["x"] + np.sin(a) + np.sin(b) + np.sin(c)
    monkeypatch.setattr("fastols.solve.support.splu", counting)
    assert digits(fastols.ols("y ~ x | a + b + c", data, weights="w").params, [2]) > 11
    assert 0 < sum(factor.nnz for factor in factors) < 2 * n


def test_a_lattice_is_factorised(rng, monkeypatch):
    monkeypatch.setattr("fastols.solve.levelsystem.ITERATIONS", 3)
    monkeypatch.setattr("fastols.solve.levelsystem.MOST_ITERATIONS", 4)
    a = np.arange(900).repeat(4)
    data = {"a": a, "b": a + np.tile([0, 1, 30, 31], 900), "x": rng.normal(size=len(a))}
    data["y"] = 2 * data["x"] + np.sqrt(a) + data["b"]
    assert digits(fastols.ols("y ~ x | a + b", data).params, [2]) > 11


def test_years_do_not_hide_a_band(rng):
    band = sparse.diags_array([1.0] * 5, offsets=range(-2, 3), shape=(2000, 2000))
    years = np.ones((8, 2000))
    matrix = sparse.block_array([[band, years.T], [years, sparse.eye_array(8)]]).tocsr()
    order = rng.permutation(2008)
    assert support.envelope(matrix[order][:, order]).max() <= 12


def test_light_levels_keep_the_digits_of_their_effects(rng):
    a, b, (x, y) = (
        rng.integers(120, size=600),
        rng.integers(30, size=600),
        rng.normal(size=(2, 600)),
    )
    data = {"a": a, "b": b, "x": x, "y": y, "w": rng.lognormal(0, 3, 120)[a]}
    absorbed = fastols.ols("y ~ x | a + b", data, weights="w")
    explicit = fastols.ols("y ~ x + C(a) + C(b)", data, weights="w")
    kept = {name: column[np.bincount(a)[a] > 1] for name, column in data.items()}
    np.testing.assert_allclose(absorbed.predict(kept), explicit.predict(kept), rtol=0, atol=1e-12)


def test_a_singleton_of_a_third_factor_links_nothing(rng):
    """Without the last row, `a` is nested in `b`, and the panel has a part for each `b`."""
    a = np.arange(600) // 6
    data = pd.DataFrame({"a": a, "b": a // 10, "c": a // 10 * 2 + np.arange(600) % 2})
    data["x"], data["y"] = rng.normal(size=(2, 600))
    more = pd.concat([data, data[:1].assign(b=1, c=99)])
    fit, clean = (fastols.ols("y ~ x | a + b + c", rows, cluster="b") for rows in (more, data))
    assert fit.n_singletons == 1
    assert_agrees(fit, clean)
    with pytest.warns(fastols.FastOLSWarning, match="NaN"):
        assert np.isnan(fit.predict(data[:1].assign(b=1))).all()


def test_the_effects_of_a_weakly_connected_panel_keep_their_digits(rng):
    row = np.arange(40_000)
    hired = np.maximum.accumulate(row * ((row % 10 == 0) | (rng.random(len(row)) < 0.01)))
    data = {"a": row // 10, "b": rng.integers(400, size=len(row))[hired]}
    noise = np.tile([2**19, -(2**19)], len(row) // 2) * (hired[::2] == hired[1::2]).repeat(2)
    effects = rng.integers(2**20, size=4000)[data["a"]] + rng.integers(2**20, size=400)[data["b"]]
    fit = fastols.ols("y ~ 1 | a + b", data | {"y": effects + noise})
    assert digits(fit.residuals(data | {"y": effects + noise})[noise != 0], noise[noise != 0]) > 12
