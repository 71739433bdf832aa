"""Keys with so few rows each that those go straight into the total."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from exact import assert_agrees, assert_identical, digits, solve

import fastols
from fastols.formula.labels import Coder
from fastols.kernel import isa
from fastols.kernel.scatter import add_rows
from fastols.state.table import Table


def scattered(rng, n=60_000, levels=20_000):
    g = rng.integers(levels, size=n)
    data = pd.DataFrame({"g": g, "h": rng.integers(7, size=n), "w": rng.uniform(0.5, 2, n)})
    data["x"], data["z"] = rng.normal(size=n) + np.cos(g), rng.normal(1e6, 1, n)
    return data.assign(y=data.x - 2 * data.z + np.sin(g) + rng.normal(size=n))


def parts(data, count):
    return [data.iloc[rows] for rows in np.array_split(np.arange(len(data)), count)]


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "i8", "u8"])
def test_dense_identifiers_share_one_range_of_labels(rng, dtype):
    coder, low = Coder(False), -9000 if dtype[0] == "i" else 5000
    first, second = rng.integers(low, low + 30_000, (2, 20_000)).astype(dtype)
    coded = coder.code(pa.array(first))
    np.testing.assert_array_equal(coded.labels[coded.codes], first)
    assert coder.code(pa.array(second)).labels is coded.labels


@pytest.mark.parametrize("kind", ["few", "sparse", "sorted", "panel", "unique", "huge", "outlier"])
def test_other_identifiers_are_numbered(rng, kind):
    g = rng.integers(30_000, size=20_000)
    g = {
        "few": g % 100 * 300,
        "sparse": g * 5,
        "sorted": np.sort(g // 10),
        "panel": np.tile(np.unique(g * 9)[:10_000], 2),
        "unique": np.arange(20_000) * 9,
        "huge": g + 2**60,
        "outlier": np.append(g, 10**9),
    }[kind]
    coded = Coder(False).code(pa.array(g))
    np.testing.assert_array_equal(coded.labels, pd.unique(g))


@pytest.mark.parametrize("weights", [None, "w"])
def test_one_factor_matches_demeaning(rng, weights):
    data = scattered(rng)
    fit = fastols.ols("y ~ x + z | g", parts(data, 3), weights=weights, cluster="g")
    data = data[data.groupby("g").g.transform("size") > 1]
    w = data.w if weights else data.w**0
    Z = data[["x", "z", "y"]] - [0, 1e6, -2e6]
    means = Z.mul(w, axis=0).groupby(data.g).transform("sum")
    Z = (Z - means.div(w.groupby(data.g).transform("sum"), axis=0)).mul(w**0.5, axis=0).to_numpy()
    X, y = Z[:, :2], Z[:, 2]
    params = np.linalg.lstsq(X, y)[0]
    sums = pd.DataFrame(X * (y - X @ params)[:, None]).groupby(data.g.to_numpy()).sum().to_numpy()
    factor = len(sums) / (len(sums) - 1) * (len(y) - 1) / (len(y) - 3)
    bse = np.sqrt(factor * ((sums @ np.linalg.inv(X.T @ X)) ** 2).sum(axis=0))
    assert fit.nobs == len(data)
    assert digits(fit.params, params) > 11
    assert digits(fit.bse, bse) > 9
    assert list(fit.fixed_effects()["g"]) == sorted(set(data.g))


@pytest.mark.parametrize("cluster", ["g", "h", ["g", "h"]])
def test_the_type_of_the_labels_does_not_matter(rng, cluster):
    data = scattered(rng)
    data.loc[40_000:, "g"] += 7000  # so that the ranges of the batches differ
    data.loc[::97, "x"] = np.nan
    fit = fastols.ols("y ~ x + z | g + h", parts(data, 3), cluster=cluster)
    for labels in data.g * 1_000_003, "id" + data.g.astype(str):
        other = fastols.ols("y ~ x + z | g + h", data.assign(g=labels), cluster=cluster)
        assert (other.nobs, other.df_resid) == (fit.nobs, fit.df_resid)
        assert digits(other.params, fit.params) > 11
        assert digits(other.bse, fit.bse) > 8


def test_labels_that_no_row_has_are_no_groups(rng, tmp_path):
    data = scattered(rng, 40_000)
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=20_000)
    acc = fastols.Accumulator("y ~ x", by="g").update(tmp_path / "rows.parquet")
    acc.save(tmp_path / "state")
    acc = fastols.load(tmp_path / "state").update(tmp_path / "rows.parquet")
    assert (acc.keys(), acc.nobs) == (sorted(set(data.g)), len(data))
    with pytest.raises(KeyError):
        acc.drop(min(set(range(20_000)) - set(data.g)))
    acc.drop(data.g[0]).update(tmp_path / "rows.parquet")
    assert acc.nobs == len(data)


def test_a_pickle_leaves_out_the_moments_of_labels_that_no_row_has(rng):
    data = scattered(rng, 20_000, levels=200_000)
    acc = fastols.Accumulator("y ~ x + z | g").update(data)
    pickled = pickle.dumps(acc)
    assert len(pickled) < 8 * 250_000 + 100 * len(data)
    assert_identical(pickle.loads(pickled).solve(), acc.solve())


@pytest.mark.parametrize("weights", [None, "w"])
def test_threads_that_share_a_table_change_no_bit(rng, monkeypatch, weights):
    monkeypatch.setattr("fastols.state.loose.SHARE", 1000)
    data = scattered(rng, levels=2000)
    data.loc[::5, "g"], data.loc[::89, "x"] = 7, np.nan
    fits, absorbed = [], []
    for threads in 1, 2, 5:
        options = {"weights": weights, "threads": threads}
        fits.append(fastols.ols("y ~ x + z", parts(data, 12), by="g", **options))
        absorbed.append(fastols.ols("y ~ x | g", parts(data, 12), cluster="g", **options))
        np.testing.assert_array_equal(fits[-1].params, fits[0].params)
        np.testing.assert_array_equal(fits[-1].bse, fits[0].bse)
        assert_identical(absorbed[-1], absorbed[0])
    rows = data[data.g == 7].dropna()
    assert_agrees(fits[-1][7], solve(rows[["x", "z"]].to_numpy(), rows.y, weights and rows.w))


def test_loose_rows_are_added_before_their_buffer_is_refilled(ordinary):
    (X, y), by = ordinary(120_000), np.arange(120_000) % 9000

    def chunks():
        buffers = np.empty_like(X[:40_000]), np.empty(40_000)
        for start in range(0, len(X), 40_000):
            buffers[0][:], buffers[1][:] = X[start : start + 40_000], y[start : start + 40_000]
            yield buffers

    assert_agrees(fastols.fit(chunks(), by=by)[5], solve(X[by == 5], y[by == 5]))


SCRIPT = """
    import pickle, numpy as np, fastols

    results = []
    for X, y, w, by in pickle.load(open("problems", "rb")):
        names = [f"x{j}" for j in range(X.shape[1])]
        data = dict(zip(names, X.T)) | {"y": y, "w": w, "g": by}
        results.append([
            fastols.fit(X, y, weights=w, by=by).params,
            fastols.fit(X, y, weights=w, cov_type="HC1").bse,
            fastols.fit(X, y, cluster=np.arange(len(y)) // 2).bse,
            fastols.ols(f"y ~ {' + '.join(names)} | g", data, weights="w", cluster="g").bse,
        ])
    pickle.dump(results, open("results", "wb"))
"""


def test_every_instruction_set_agrees(rng, python, tmp_path):
    by, problems, results = rng.permutation(2790) % 90, [], []
    for width in 1, 2, 3, 6, 7, 8, 15, 17:
        X = rng.normal(100, 1, (len(by), width))
        problems.append((X, X[:, 0] + rng.normal(size=len(by)), rng.uniform(1, 9, len(by)), by))
    (tmp_path / "problems").write_bytes(pickle.dumps(problems))
    for name in isa.available():
        python(SCRIPT, FASTOLS_ISA=name)
        results.append(pickle.loads((tmp_path / "results").read_bytes()))
        for (X, y, w, _), result, first in zip(problems, results[-1], results[0], strict=True):
            assert digits(result[0][3], solve(X[by == 3], y[by == 3], w[by == 3]).params) > 11
            assert min(map(digits, result[1:], first[1:])) > 10


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
@pytest.mark.parametrize("movers", [0.1, 1])
def test_a_panel_of_many_columns_matches_dummies(rng, order, movers):
    """With few movers the Schur complement is formed, and the panel falls into parts."""
    a = np.arange(1500) // 6
    b = np.where(rng.random(1500) < movers / 2, rng.integers(8, size=1500), a % 8) + a // 125 * 8
    X = rng.normal(size=(1500, 10)) * 10.0 ** np.arange(-5, 5) + np.cos(b)[:, None]
    data = pd.DataFrame(X).add_prefix("x").assign(a=a, b=b, y=X[:, 5] + rng.normal(size=1500) + a)
    data = data if order == "sorted" else data.sample(frac=1, random_state=0)
    terms = " + ".join(data.columns[:10])
    fit = fastols.ols(f"y ~ {terms} | a + b", data)
    with pytest.warns(fastols.CollinearityWarning):
        full = fastols.ols(f"y ~ C(a) + C(b) + {terms}", data)
    assert digits(fit.params, full.params[-10:]) > 11
    assert digits(fit.ssr, full.ssr) > 11
    across = data[:1].assign(a=0, b=15)
    with pytest.warns(fastols.FastOLSWarning):
        assert np.isnan(fit.predict(across)).all()


def test_a_file_leaves_out_the_moments_of_labels_that_no_row_has(rng, tmp_path):
    data = scattered(rng, 20_000, levels=200_000)
    acc = fastols.Accumulator("y ~ x + z | g").update(data)
    acc.save(tmp_path / "state")
    assert (tmp_path / "state").stat().st_size < 8 * 250_000 + 100 * len(data)
    again, more = fastols.load(tmp_path / "state"), scattered(rng, 20_000, levels=200_000)
    assert_identical(again.update(more).solve(), acc.update(more).solve())


@pytest.mark.parametrize("options", [{"by": "g"}, {"cluster": "g"}, {"absorb": " | g + h"}])
def test_labels_that_no_row_has_count_against_no_limit(rng, monkeypatch, options):
    monkeypatch.setattr("fastols.machine.memory", lambda: 2e8)
    monkeypatch.setattr("fastols.state.table.SPARE_CELLS", 2**20)
    width = 4 if "by" in options else 16
    data = pd.DataFrame(rng.normal(size=(20_000, width))).add_prefix("x")
    formula = f"y ~ {' + '.join(data)}{options.get('absorb', '')}"
    data = data.join(scattered(rng, 20_000, levels=250_000))
    assert len(Coder(False).code(pa.array(data.g)).labels) >= 250_000
    if "by" in options:
        acc = fastols.Accumulator(formula, by="g").update(data)
        assert (acc.keys(), acc.nobs) == (sorted(set(data.g)), len(data))
        return
    fit = fastols.ols(formula, data, cluster="g")
    numbered = fastols.ols(formula, data.assign(g=data.g * 1_000_003), cluster="g")
    assert fit.nobs == numbered.nobs
    assert min(digits(fit.params, numbered.params), digits(fit.bse, numbered.bse)) > 9


@pytest.mark.parametrize("unit", [2.0**-400, 2.0**400])
def test_the_unit_of_the_weights_does_not_matter_to_robust_errors(rng, unit):
    data = scattered(rng, 3000, levels=300)
    fit, scaled = (
        fastols.ols("y ~ x | g", data.assign(w=w), weights="w", cov_type="HC1")
        for w in (data.w, data.w * unit)
    )
    assert digits(scaled.bse, fit.bse) > 11


def bridged(rng, weight):
    """Two panels with large effects, which only two rows of that weight join."""
    a = np.arange(240) // 12
    b = np.append([4, 4], a[2:] // 10 * 3 + rng.integers(3, size=238))
    data = pd.DataFrame({"a": a, "b": b, "w": [weight] * 2 + [1] * 238, "x": rng.normal(size=240)})
    return data.assign(y=data.x + 1e4 * (np.cos(a) + b) + 1e-3 * rng.normal(size=240))


def test_a_weak_link_is_refined_until_it_does_not_show(rng):
    data = bridged(rng, 2e-10)
    X = pd.get_dummies(data, columns=["a", "b"], drop_first=True).drop(columns=["w", "y"])
    fit = fastols.ols("y ~ x | a + b", data, weights="w")
    assert digits(fit.ssr, solve(X.to_numpy(float), data.y, data.w).ssr) > 13


@pytest.mark.parametrize(("weight", "wild"), [(1e-16, 0), (1e-18, 0), (1e-18, 1e6), (1e-30, 1e14)])
def test_a_link_too_weak_to_refine_gives_no_wrong_answer(rng, weight, wild):
    data = bridged(rng, weight)
    data.loc[:1, "y"] += wild
    with pytest.raises(fastols.ConvergenceError, match="weakly connected"):
        fastols.ols("y ~ x | a + b", data, weights="w")


def test_a_weak_link_may_hide_among_heavy_pairs(rng):
    """Only the two light rows tell age, period and cohort apart."""
    a, b = rng.integers(4, size=(2, 200))
    data = pd.DataFrame({"a": a, "b": b, "c": a + b, "x": rng.normal(size=200), "w": 1.0})
    data["y"] = data.x + rng.normal(size=200)
    data.loc[:1, ["a", "b", "c", "w", "y"]] = 1, 1, 3, 2.0**-60, 2.0**30
    with pytest.raises(fastols.ConvergenceError, match="tiny weight"):
        fastols.ols("y ~ x | a + b + c", data, weights="w")


def test_tiny_weights_that_link_nothing_are_harmless(rng):
    data = bridged(rng, 1.0).assign(w=np.where(np.arange(240) % 3 == 2, 1e-200, 1))
    X = pd.get_dummies(data, columns=["a", "b"], drop_first=True).drop(columns=["w", "y"])
    fit, heavy = fastols.ols("y ~ x | a + b", data, weights="w"), data.w == 1
    assert digits(fit.ssr, solve(X[heavy].to_numpy(float), data.y[heavy]).ssr) > 13


@pytest.mark.parametrize("width", [1, 2, 5, 12])
def test_threads_that_share_the_pairs_change_no_bit(rng, monkeypatch, width):
    data = pd.DataFrame(rng.normal(size=(6000, width))).add_prefix("x")
    formula = f"y ~ {' + '.join(data)} | g + h + k"
    data = data.join(scattered(rng, 6000, 900)).assign(k=rng.integers(9, size=6000))
    whole = fastols.ols(formula, data, cov_type="HC1")
    for module in "absorb", "levelsystem":
        monkeypatch.setattr(f"fastols.solve.{module}.SHARE", 500)
    one, many = (fastols.ols(formula, data, cov_type="HC1", threads=t) for t in (1, 3))
    assert_identical(one, many)
    assert_agrees(one, whole)


@pytest.mark.parametrize("options", [{"formula": "y ~ x | g + h"}, {"formula": "y ~ x", "by": "g"}])
def test_an_interrupt_among_loose_rows_adds_none(rng, monkeypatch, options):
    data, calls = scattered(rng, levels=3000 if "by" in options else 20_000), itertools.count()
    acc = fastols.Accumulator(**options, threads=2).update(data)
    before = acc.solve()

    def interrupted(*arguments):
        add_rows(*arguments)
        if next(calls) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr("fastols.state.loose.SHARE", 1000)
    monkeypatch.setattr("fastols.state.loose.add_rows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        acc.update(parts(data, 3))
    assert acc.nobs == len(data)
    np.testing.assert_array_equal(acc.solve().params, before.params)


def test_frames_may_be_refilled_in_both_passes(rng):
    data = scattered(rng, 120_000, levels=40_000)

    def frames():
        buffers = {name: np.empty(40_000, data[name].dtype) for name in data}
        for part in parts(data, 3):
            for name, buffer in buffers.items():
                buffer[:] = part[name]
            yield buffers

    fit, expected = (
        fastols.ols("y ~ x + z | g + h", rows, weights="w", cluster="g", threads=2)
        for rows in (frames, data)
    )
    assert digits(fit.params, expected.params) > 11
    assert digits(fit.bse, expected.bse) > 8


def test_a_table_lays_out_its_levels_once_enough_have_rows(rng):
    table, lengths = Table.zeros(np.empty((0, 1), np.int64), 2, products=False), []
    every = rng.integers(100_000, size=(4, 10_000))
    for codes in every:
        rows = table.reserve_codes(codes)
        np.add.at(table.tally[:, 0], rows, 1)
        np.add.at(table.sums[:, 0, 1], rows, codes)
        lengths.append(len(table))
    assert lengths[1] < 20_000 and lengths[3] == every.max() + 1
    keys, tally, _, sums = table.arrays()
    np.testing.assert_array_equal(tally[:, 0], np.bincount(every.ravel()))
    np.testing.assert_array_equal(sums[:, 0, 1], keys[:, 0] * tally[:, 0])


def test_groups_keep_their_moments_when_they_are_laid_out(rng):
    data = scattered(rng, 120_000, levels=120_000)
    acc = fastols.Accumulator("y ~ x", by="g", weights="w").update(parts(data, 6))
    assert len(acc._state.base) > len(acc.keys())
    with pytest.warns(fastols.FastOLSWarning):
        fits = acc.solve()
    key = data.g.mode()[0]
    rows = data[data.g == key]
    assert_agrees(fits[key], solve(rows.x.to_numpy(), rows.y, rows.w))
