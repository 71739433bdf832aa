"""LSMR must give the direct solver's answer, from any source that can be read again."""

import tracemalloc

import exact
import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import fastols
from fastols.batch import Sparse
from fastols.kernel.products import Compressed


def iterate(*data, **options):
    return fastols.fit(*data, solver="iterative", **options)


def problem(rng, rows=400, columns=30):
    X = rng.normal(1, 1, (rows, columns)) * (rng.random((rows, columns)) < 0.3)
    return X, 2 + X @ rng.normal(size=columns) + rng.normal(size=rows)


def wide(rng, rows, columns, per_row):
    size = rows * per_row
    parts = rng.normal(size=size), rng.integers(columns, size=size), np.arange(rows + 1) * per_row
    X = sparse.csr_array(parts, (rows, columns))
    return X, 1 + X @ rng.normal(size=columns) + rng.normal(size=rows)


def assert_close(fit, direct):
    assert (fit.method, fit.nobs, fit.n_missing) == ("lsmr", direct.nobs, direct.n_missing)
    assert fit.gradient <= 1e-10
    for name in "params", "ssr", "rsquared", "llf", "df_resid":
        np.testing.assert_allclose(
            getattr(fit, name),
            getattr(direct, name),
            1e-6,
            1e-14 * (name == "rsquared"),
            err_msg=name,
        )


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("offset", [0, 3, 1e6])
@pytest.mark.parametrize(("ridge", "standardize"), [(0, False), (30, False), (30, True)])
def test_agrees_with_direct(rng, form, intercept, offset, ridge, standardize):
    X, y = problem(rng)
    X[:, [3, 29]] += offset
    Y, w = np.column_stack([y + offset, rng.normal(size=400)]), rng.integers(4, size=400) * 1.0
    X[5, 2] = Y[9, 1] = w[11] = np.nan
    options = {"intercept": intercept, "ridge": ridge, "standardize": standardize}
    options |= {"weights": w, "missing": "drop"}
    options |= {"weight_type": "frequency" if offset else "analytic"}
    assert_close(iterate(form(X), Y, **options), fastols.fit(X, Y, **options))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_units_and_offsets_do_not_matter(rng, form, intercept):
    X, y = problem(rng)
    plain = iterate(X, y)
    X[:, 0] += 1.7e12
    X[:, 1] += 1e9
    X *= 10.0 ** rng.integers(-60, 60, 30)
    X = X if intercept else np.column_stack([X, np.full(400, 0.1)])
    fit = iterate(form(X), y + 1e10, intercept=intercept)
    assert_close(fit, fastols.fit(X, y + 1e10, intercept=intercept))
    assert fit.passes <= plain.passes + 5 < 40


def test_sources_agree(rng, tmp_path):
    import pandas as pd

    X, y = problem(rng, columns=3)
    direct = fastols.fit(X, y)
    np.save(tmp_path / "X.npy", X)
    chunks = [(X[:90], y[:90]), (X[:0], y[:0]), (sparse.coo_matrix(X[90:]), y[90:])]
    for data in (tmp_path / "X.npy", y), (chunks,), (lambda: iter(chunks),):
        assert_close(iterate(*data), direct)
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_close(iterate(frame, y), direct)
    frame = frame.assign(y=y, w=rng.random(400))
    frame.loc[7, "b"] = np.nan
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=50)
    frame.to_csv(tmp_path / "t.csv")
    for data in frame, tmp_path / "t.parquet", tmp_path / "t.csv", [frame[:99], frame[99:]]:
        for formula in "y ~ a:c + b + exp(c)", "y ~ 1":
            fit = fastols.ols(formula, data, weights="w", solver="iterative")
            assert_close(fit, fastols.ols(formula, data, weights="w"))


def test_auto_switches_and_matches_scikit_learn(rng):
    X, y = wide(rng, 3000, 5001, 10)
    fit = fastols.fit(X, y, ridge=2.0)
    peer = Ridge(2.0, solver="lsqr", tol=1e-13).fit(X, y)
    assert fit.method == "lsmr" and "LSMR" in fit.summary() and len(fit.tidy()) == 5002
    np.testing.assert_allclose(fit.coef, peer.coef_, atol=1e-7)
    np.testing.assert_allclose(fit.predict(X), peer.predict(X), atol=1e-7)
    with pytest.raises(fastols.OptionError, match="never forms"):
        _ = fit.bse


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", ["sparse", "dense", "offset", "weights", "targets", "standardize"])
def test_auto_keeps_a_quick_ridge_that_it_can_prove(rng, tmp_path, kind, intercept):
    X, y = wide(rng, 150, 2000, 10)
    options = {"ridge": 30.0, "intercept": intercept, "standardize": kind == "standardize"}
    if kind in ("dense", "offset"):
        X = rng.normal(1e6 * (kind == "offset" and intercept), 1, (40, 2000))
        y = y[:40]
    if kind == "weights":
        options["weights"] = rng.exponential(size=len(y)) * (rng.random(len(y)) > 0.1)
    if kind == "targets":
        y = np.column_stack([y, rng.normal(size=len(y))])
    fit, direct = fastols.fit(X, y, **options), fastols.fit(X, y, solver="direct", **options)
    assert fit.method == "lsmr"
    assert np.linalg.norm(fit.coef - direct.coef) < 1e-11 * np.linalg.norm(direct.coef)
    for name in "intercept", "ssr", "rsquared", "rank", "df_resid", "nobs", "llf":
        np.testing.assert_allclose(getattr(fit, name), getattr(direct, name), 1e-10, err_msg=name)
    fit.save(tmp_path / "fit")
    assert np.isnan(fit.bse).all() and np.isnan(fastols.load(tmp_path / "fit").bse).all()


@pytest.mark.parametrize("options", [{"ridge": 1e-6}, {"max_passes": 3}, {"tol": 1e-15}])
def test_auto_solves_a_ridge_directly_if_it_cannot(rng, options):
    X, y = wide(rng, 150, 1300, 10)
    assert fastols.fit(X, y, ridge=30.0).method == "lsmr"
    assert fastols.fit(X, y, **{"ridge": 30.0} | options).method == "cho_solve"


def test_auto_proves_nothing_at_the_edge_of_rounding(rng):
    X, y = rng.normal(size=(20, 1400)), rng.normal(size=20)
    X[:, 0] = rng.integers(0, 40, 20)
    near = fastols.fit(X, y, ridge=1e3)
    tiny = fastols.fit(X * 1e-100, y * 1e-100, ridge=1.0)
    np.testing.assert_allclose(tiny.coef, 1e-200 * (y - y.mean()) @ X, rtol=1e-9)
    X[:, 0] += 1.7e15
    assert near.method == "lsmr"
    np.testing.assert_allclose(fastols.fit(X, y, ridge=1e3).coef, near.coef, atol=1e-12)


def test_wide_dense_data_take_the_same_route(rng):
    X, y = rng.normal(size=(20, 60_000)), rng.normal(size=20)
    np.testing.assert_allclose(
        fastols.fit(X, y, ridge=1e4).coef, Ridge(1e4).fit(X, y).coef_, 0, 1e-11
    )
    with pytest.raises(fastols.LimitError, match='solver="iterative"'):
        fastols.Accumulator().update(sparse.csr_array((20, 10**6)), y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_too_few_rows_give_the_minimum_norm_and_say_so(rng, intercept, form):
    X, y = rng.normal(3, size=(20, 5001)) * 10 ** rng.uniform(-2, 2, 5001), rng.normal(size=20)
    X[:, 0], X[:, 1], weights = 7, 0, rng.uniform(1, 2, 20)
    with pytest.warns(fastols.FastOLSWarning) as caught:
        fit = fastols.fit(form(X), y, weights=weights, intercept=intercept)
    kinds = [fastols.CollinearityWarning, fastols.InterpolationWarning]
    assert [w.category for w in caught] == kinds and "cannot identify" in fit.summary()
    shortest = np.linalg.lstsq(X - intercept * X.mean(axis=0), y, rcond=1e-10)[0]
    np.testing.assert_allclose(fit.coef, shortest, atol=1e-8 * abs(shortest).max())
    np.testing.assert_allclose(fit.predict(X), y, atol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("ridge", [1e-9, 1e-4, 0.1])
@pytest.mark.parametrize("largest", [1, 1e4])
def test_too_few_rows_and_a_small_ridge(rng, intercept, standardize, ridge, largest):
    X, y = rng.normal(1, size=(40, 120)) * 10 ** rng.uniform(-1, 1, 120), rng.normal(size=40)
    X[:, :2] *= largest
    options = {"intercept": intercept, "ridge": ridge, "standardize": standardize}
    direct = fastols.fit(X, y, **options).coef
    np.testing.assert_allclose(iterate(X, y, **options).coef, direct, 0, 1e-6 * abs(direct).max())


def test_too_few_rows_and_a_column_of_huge_units(rng):
    X, y = rng.normal(size=(40, 120)), rng.normal(size=40)
    X[:, 0] *= 1e20
    direct = fastols.fit(X, y, ridge=0.1)
    np.testing.assert_allclose(iterate(X, y, ridge=0.1).coef, direct.coef, atol=1e-7)
    with pytest.raises(fastols.ConvergenceError, match="larger ridge"):
        iterate(X, y, ridge=1e-9)


def words_and_amounts(rng, amounts):
    """More small sparse columns than rows, beside dense ones in units up to a thousand."""
    words = wide(rng, 300, 3000, 20)[0] / 5
    dense = rng.normal(size=(300, amounts)) * np.logspace(0, 3, amounts)
    X = sparse.hstack([words[:, np.unique(words.indices)], dense], format="csr")
    return X, rng.normal(size=300)


def test_an_early_stop_at_one_scale_is_not_taken_for_a_stall(rng):
    X, y = words_and_amounts(rng, 30)
    centred = X.toarray() - X.mean(axis=0)
    shortest = np.linalg.lstsq(centred, y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(iterate(X, y, ridge=1e-9).coef, shortest, atol=1e-7)


def test_unequal_units_cost_few_passes_if_the_ridge_shows(rng):
    X, y = words_and_amounts(rng, 80)
    assert iterate(X, y, ridge=1e-3).passes < 1500  # a quarter of what one scale takes


def redundant(rng):
    X, y = problem(rng)
    X = np.round(X * 1024) / 1024  # so that the dependences are exact
    X[:, 3] += 50
    dummies = np.eye(3)[rng.choice(3, 400, p=[0.8, 0.15, 0.05])]
    return np.column_stack([X, 1024 * X[:, 0], X[:, 1] - X[:, 3] / 8, dummies]), y


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_redundant_columns_are_named_and_get_the_minimum_norm(rng, form, intercept):
    X, y = redundant(rng)
    Y = np.column_stack([y, rng.normal(size=400)])
    last = "'x30', 'x31', 'x32', 'x33' and 'x34'" if intercept else "'x30' and 'x31'"
    with pytest.warns(fastols.CollinearityWarning, match=f"'x0', 'x1', 'x3', {last} dep") as caught:
        fit = iterate(form(X), Y, intercept=intercept)
    shortest = np.linalg.lstsq(X - intercept * X.mean(axis=0), Y, rcond=1e-12)[0]
    np.testing.assert_allclose(fit.coef, shortest, atol=1e-7)
    assert len(caught) == 1 and fit.gradient <= 1e-10


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_faint_ridge_decides_between_redundant_columns(rng, intercept, standardize):
    X, y = redundant(rng)
    options = {"intercept": intercept, "ridge": 1e-9, "standardize": standardize}
    direct = fastols.fit(X, y, **options)
    np.testing.assert_allclose(iterate(X, y, **options).params, direct.params, atol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_empty_columns_are_left_out_of_the_iteration(rng, intercept):
    X, y = redundant(rng)
    X, Y = X[:, :31], np.column_stack([y, rng.normal(size=400)])
    padded = np.zeros((400, 310))
    padded[:, 5::10] = X
    options = {"intercept": intercept, "ridge": 3.0}
    fit = iterate(sparse.csr_array(padded), Y, **options)
    np.testing.assert_allclose(fit.params, fastols.fit(padded, Y, **options).params, atol=1e-7)
    with pytest.warns(fastols.CollinearityWarning, match="'x5' and 'x305' depend.* 279 columns"):
        fit = iterate(sparse.csr_array(padded), Y, intercept=intercept)
    shortest = np.linalg.lstsq(padded - intercept * padded.mean(axis=0), Y, rcond=1e-12)[0]
    np.testing.assert_allclose(fit.coef, shortest, atol=1e-7)


def test_the_search_for_the_minimum_norm_ends_at_rounding(rng):
    X, y = rng.integers(-99, 99, (40, 3)) / 64, rng.normal(5, size=40)
    X = np.column_stack([X, np.full(40, 1 / 1024), 16 * (X[:, 0] + 1024)])
    with pytest.warns(fastols.CollinearityWarning, match="'x0', 'x3' and 'x4' depend"):
        fit = iterate(X, y, intercept=False)
    assert fit.passes < 200
    np.testing.assert_allclose(fit.coef, np.linalg.lstsq(X, y, rcond=1e-14)[0], atol=1e-8)


def test_doubt_about_redundancy_is_reported(rng):
    X, y = problem(rng)
    near = np.column_stack([X, X[:, 4] + 1e-10 * rng.normal(size=400)])
    with pytest.warns(fastols.CollinearityWarning, match="'x4' and 'x30' are redundant, or nearly"):
        iterate(near, y)
    X, y = redundant(rng)
    with pytest.warns(fastols.CollinearityWarning):
        whole = iterate(X, y)
    for passes in 45, whole.passes - 20:
        with pytest.warns(fastols.CollinearityWarning, match="may not be the ones of minimum"):
            fit = iterate(X, y, max_passes=passes)
        assert fit.passes <= passes
        np.testing.assert_allclose(fit.predict(X), whole.predict(X), atol=1e-6)


@pytest.mark.parametrize("index", [30, -1, 2**31 - 1])
def test_the_products_stop_at_a_stray_index(rng, index):
    X = sparse.csr_array(problem(rng)[0])
    X.indices[-1] = index
    block = Sparse(X.data, X.indices, X.indptr.astype(np.int64), 30, False)
    kernel = Compressed(block, None, np.zeros(30), np.empty(0, np.int64))
    ones, cells = np.ones(400), np.zeros((31, 2))
    assert kernel.multiply(ones, 0, ones, np.empty(400), cells[:30])[0] is None
    assert not cells[30].any()


def test_judging_the_width_loses_no_chunk_and_costs_no_pass(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    chunks, calls = [([], []), (X[:10], y[:10]), (X[10:], y[10:])], []

    def source():
        calls.append(1)
        return iter(chunks)

    for data in chunks, tuple(chunks), iter(chunks), source, (X, y):
        np.testing.assert_allclose(fastols.fit(data).params, fastols.fit(X, y).params)
    assert len(calls) == 1
    X = rng.normal(size=(30, 5001))
    chunks[1:] = [(X, y)]
    for data in [(chunks,), (source,), ((X, y),), (X.tolist(), y)]:
        assert fastols.fit(*data, ridge=1e3).method == "lsmr"


def test_very_wide_dask_arrays_are_iterated(rng):
    da = pytest.importorskip("dask.array")
    X, y = rng.normal(size=(12, 200_000)), rng.normal(size=12)
    fit = fastols.fit(da.from_array(X, (6, -1)), da.from_array(y, 6), ridge=1e5)
    np.testing.assert_allclose(fit.coef, Ridge(1e5).fit(X, y).coef_, 0, 1e-11)


def test_memory_is_proportional_to_rows_and_columns(rng):
    X, y = wide(rng, 20_000, 10_000, 200)
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    iterate(X[:50], y[:50], ridge=1.0)
    tracemalloc.start()
    try:
        fastols.fit(X, y, ridge=1.0, tol=1e-4, threads=2)
        assert tracemalloc.get_traced_memory()[1] < X.data.nbytes / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dense", [False, True])
def test_threads_change_no_bit(rng, dense):
    X, y = problem(rng, 100_000, 20) if dense else wide(rng, 200_000, 6000, 30)
    one, three = (iterate(X, y, threads=threads, tol=1e-5) for threads in (1, 3))
    np.testing.assert_array_equal(one.params, three.params)


def test_an_iteration_reads_once_and_failure_keeps_the_iterate(rng):
    X, y = problem(rng)
    reads = []

    def chunks():
        reads.append(1)
        yield X, y

    with pytest.raises(fastols.ConvergenceError, match="max_passes") as caught:
        iterate(chunks, max_passes=8)
    fit = caught.value.fit
    assert fit.passes == len(reads) == 8
    Z = (X - X.mean(0)) / X.std(0)
    gradient = np.linalg.norm(Z.T @ fit.residuals(X, y)) / np.linalg.norm(Z.T @ y)
    assert fit.gradient == pytest.approx(gradient) and gradient < 0.01
    with pytest.raises(fastols.ConvergenceError, match="Rounding"):
        iterate(X, y, tol=1e-30)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("change", ["value", "sign", "target", "order", "fewer", "more", "width"])
@pytest.mark.parametrize("when", [2, 5])
def test_a_changing_source_is_an_error(rng, form, change, when):
    X, y = problem(rng)
    Z, z = X.copy(), y.copy()
    Z[300, 4], z[300] = 7, 7
    other = {
        "value": [(Z, y)],
        "sign": [(-X, y)],
        "target": [(X, z)],
        "order": [(X[::-1], y)],
        "fewer": [],
        "more": [(X, y)] * 2,
        "width": [(X[:, 1:], y)],
    }[change]
    reads = []

    def chunks():
        reads.append(1)
        return [(form(a), b) for a, b in (other if len(reads) == when else [(X, y)])]

    with pytest.raises(fastols.DataError, match="changed between passes"):
        iterate(chunks)


def test_degenerate_problems(rng):
    X, y = problem(rng, columns=4)
    assert exact.digits(iterate(X, np.full(400, 0.1)).params, [0.1, 0, 0, 0, 0]) > 15
    assert exact.digits(iterate(X, 1 + X.sum(axis=1)).params, np.ones(5)) > 9
    assert abs(iterate(X, fastols.fit(X, y).residuals(X, y)).params).max() < 1e-14
    padded = np.column_stack([X, np.zeros(400), np.full(400, 0.3)])
    with pytest.warns(fastols.CollinearityWarning, match="'x4' and 'x5'"):
        fit = iterate(sparse.csr_array(padded), y)
    np.testing.assert_allclose(fit.params, [*fastols.fit(X, y).params, 0, 0])
    for intercept in True, False:
        options = {"ridge": 5.0, "intercept": intercept}
        twice = np.column_stack([padded, np.ones(400)])
        fits = iterate(twice, y, **options), fastols.fit(twice, y, **options)
        np.testing.assert_allclose(fits[0].params, fits[1].params, atol=1e-8)
    with pytest.raises(fastols.DataError, match="no rows to fit: 400 rows"):
        iterate(X, y * np.nan, missing="drop")
    with pytest.raises(fastols.DataError, match="no rows"):
        iterate([])
    with pytest.raises(fastols.DataError, match="1e-140"):
        iterate(X * 1e-170, y)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"by": np.arange(4)}, "by="),
        ({"cov_type": "HC1"}, "robust"),
        ({"cluster": np.arange(4)}, "clustered"),
        ({"collinear": "raise"}, "collinear"),
        ({"ridge": [1, 2]}, "several"),
        ({"tol": 0}, "tol"),
        ({"max_passes": 2.5}, "max_passes"),
    ],
)
def test_refusals_come_before_reading(options, named):
    with pytest.raises(fastols.OptionError, match=named):
        iterate(lambda: pytest.fail("read"), **options)


def test_factors_and_one_shot_sources_are_refused(rng):
    table = {"y": [1.0, 2, 4], "x": [1.0, 0, 3], "g": ["a", "b", "a"]}
    for formula, named in ("y ~ x + g", "factors, such as 'g'"), ("y ~ x | g", "absorbed"):
        with pytest.raises(fastols.OptionError, match=named):
            fastols.ols(formula, table, solver="iterative")
    chunks = iter([wide(rng, 5, 6000, 2)] * 3)
    with pytest.raises(fastols.OptionError, match="only once"):
        iterate(chunks)
    with pytest.raises(fastols.OptionError, match=r"too many.*only once"):
        fastols.fit(chunks)
    assert len(list(chunks)) == 2
