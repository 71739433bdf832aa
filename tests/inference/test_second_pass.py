"""What the second pass refuses, and what it must not."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from exact import assert_identical, digits

import fastols


@pytest.mark.parametrize("options", [{"cov_type": "HC1"}, {"cluster": np.arange(50) % 5}])
def test_chunks_that_come_once_are_refused_unread(ordinary, options):
    chunks = iter([ordinary(50)])
    with pytest.raises(fastols.OptionError, match="only once"):
        fastols.fit(chunks, **options)
    assert len(list(chunks)) == 1


def test_tables_that_come_once_are_refused_unread():
    table = pa.table({"x": [0.0, 1, 2, 3], "y": [1.0, 3, 2, 6]})
    for source in iter([table]), table.to_reader():
        with pytest.raises(fastols.OptionError, match="only once"):
            fastols.ols("y ~ x", source, cov_type="HC1")
        assert sum(map(len, source)) == 4


def test_a_function_that_returns_a_spent_iterator_is_an_error(ordinary):
    chunks = iter([ordinary(50)])
    with pytest.raises(fastols.DataError, match="0 usable rows"):
        fastols.fit(lambda: chunks, cov_type="HC1")


@pytest.mark.parametrize("change", ["fewer", "more", "x", "y", "weight", "missing"])
def test_a_source_that_changes_is_an_error(ordinary, rows, change):
    (X, y), w = ordinary(rows), np.ones(rows)

    def chunks():
        if calls and change in ("x", "y", "weight", "missing"):
            {"x": X, "weight": w}.get(change, y)[5] += np.nan if change == "missing" else 0.01
        yield from [(X, y, w)] * (2 + len(calls) * {"fewer": -1, "more": 1}.get(change, 0))
        calls.append(1)

    calls = []
    with pytest.raises(fastols.DataError, match="changed between the passes"):
        fastols.fit(chunks, cov_type="HC1")


HARD = {
    "exact": ("y ~ x + z", lambda d: {"y": 1 + 2 * d.x - d.z / 3}),
    "exact with factors": ("y ~ x * C(g)", lambda d: {"y": 1e3 + d.x * d.g / 7}),
    "constant": ("y ~ x", lambda d: {"y": 0.1}),
    "constant by level": ("y ~ C(g) - 1", lambda d: {"y": 0.1}),
    "zero": ("y ~ x", lambda d: {"y": 0.0}),
    "offsets": ("y ~ x", lambda d: {"y": d.y + 1e12, "x": d.x + 1e9}),
    "offset by level": ("y ~ x + C(g) - 1", lambda d: {"y": d.y + 1e11}),
    "offset slopes": ("y ~ x * C(g)", lambda d: {"y": d.y + d.x * d.g, "x": d.x + 1e9}),
    "nearly collinear": ("y ~ x + z", lambda d: {"z": d.x + 1e-10 * d.z}),
    "float32": ("y ~ x + z", lambda d: {c: (d[c] + 1e3).astype("f4") for c in "xyz"}),
    "huge effects": ("y ~ x | g + h", lambda d: {"y": d.y + 1e9 * d.g - 1e8 * d.h}),
    "huge effects on x": ("y ~ x | g + h", lambda d: {"y": d.y + d.x, "x": d.x + 1e8 * d.g}),
    "exact effects": ("y ~ x | g + h", lambda d: {"y": d.x / 3 + d.g / 7 + d.h}),
    "absorbed slopes": ("y ~ x * C(h) | g", lambda d: {"y": d.y + d.x * d.h, "x": d.x + 1e8}),
}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("case", HARD)
def test_hard_problems_raise_no_false_alarm(rng, rows, case, weights):
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("xyz"))
    data["g"], data["h"], data["k"] = rng.integers([[5], [4], [2]], size=(3, rows))
    data["w"] = 1e6 * rng.lognormal(0, 2, rows)
    formula, change = HARD[case]
    data = data.assign(**change(data))
    for by in [None] if "|" in formula else [None, "k"]:
        fit = fastols.ols(formula, data, weights=weights, by=by, cov_type="HC1")
        assert np.isfinite(fit.bse).all()


def test_a_merged_fit_gets_robust_errors_from_its_rows_in_any_order(ordinary):
    X, y = ordinary(500)
    parts = [fastols.Accumulator().update(X[s], y[s]) for s in (slice(90), slice(90, None))]
    plain = (parts[0] + parts[1]).solve()
    fit = plain.robust(X[::-1], y[::-1])
    assert (plain.cov_type, fit.cov_type) == ("nonrobust", "HC1")
    assert digits(fit.bse, fastols.fit(X, y, cov_type="HC1").bse) > 12
    assert_identical(fit.robust(X, y, cov_type="nonrobust"), plain)
    with pytest.raises(fastols.DataError, match="not the data that were fitted"):
        plain.robust(X[90:], y[90:])


def test_robust_errors_do_not_outlive_an_update(ordinary):
    X, y = ordinary(100)
    accumulator = fastols.Accumulator().update(X, y)
    fit = accumulator.solve().robust(X, y)
    before = fit.bse
    assert accumulator.update(*ordinary(100)).solve().cov_type == "nonrobust"
    np.testing.assert_array_equal(fit.bse, before)


def test_a_single_cluster_is_an_error(ordinary):
    with pytest.raises(fastols.DataError, match="single cluster"):
        fastols.fit(*ordinary(20), cluster=np.zeros(20))
    with pytest.raises(fastols.DataError, match="single cluster"):
        fastols.fit(*ordinary(20), cluster=[np.arange(20), np.zeros(20)])


@pytest.mark.parametrize("kind", ["HC2", "HC3"])
def test_a_leverage_of_one_names_its_row(kind):
    data = {"y": [1, 3, 2, 6, 4], "x": [0, 1, 2, 3, 4], "g": list("aaaba")}
    with pytest.raises(fastols.DataError, match=r"row 3.*leverage of 1"):
        fastols.ols("y ~ x + g", data, cov_type=kind)


@pytest.mark.parametrize("options", [{"cov_type": "HC0"}, {"cluster": [0, 1]}])
def test_an_interpolating_fit_has_no_robust_errors(options):
    with pytest.warns(fastols.InterpolationWarning):
        fit = fastols.fit([0.0, 1], [1.0, 3], **options)
    assert np.isnan(fit.bse).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "cov_type must be"),
        ({"cov_type": 0}, "cov_type must be"),
        ({"cov_type": "cluster"}, "needs cluster="),
        ({"cov_type": "HC3", "cluster": "a"}, "HC3 cannot go with cluster"),
        ({"cluster": ["a", "b", "c"]}, "one or two columns"),
        ({"cov_type": "HC1", "ridge": 1.0}, "ridge"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fastols.OptionError, match=message):
        fastols.ols("y ~ a", dict.fromkeys("yabc", (1, 2, 4)), **options)


@pytest.mark.parametrize("order", ["C", "F"])
def test_far_more_targets_than_regressors(rng, order):
    X, Y = rng.normal(size=(2500, 1)), np.asarray(rng.normal(size=(2500, 60)), order=order)
    fit, last = (fastols.fit(X, y, cov_type="HC1") for y in (Y, Y[:, -1]))
    np.testing.assert_allclose(fit.bse[:, -1], last.bse, rtol=1e-11)


@pytest.mark.filterwarnings("ignore::fastols.FastOLSWarning")
@pytest.mark.parametrize("formula", ["y ~ x * C(g)", "y ~ x * C(g) - 1", "y ~ x * z"])
@pytest.mark.parametrize("options", [{"cov_type": "HC1"}, {"cluster": "c"}])
def test_groups_that_are_fitted_exactly_raise_no_false_alarm(rng, formula, options):
    """Their sums of squares are the rounding of the moments, and far above that of the rows."""
    for _ in range(10):
        data = dict(zip("kgc", rng.integers([[20], [3], [5]], size=(3, 30)), strict=True))
        data |= dict(zip("xzy", rng.normal(1e6, 1, (3, 30)), strict=True))
        data["y"] = data["x"] * (1 + data["g"]) if "g" in formula else data["x"] * data["z"]
        data["w"] = rng.lognormal(0, 2, 30)
        fits = fastols.ols(formula, data, by="k", weights="w", **options)
        assert len(fits) == len(set(data["k"]))


def test_one_heavy_row_raises_no_false_alarm(rng):
    for _ in range(10):
        x, (g, h) = rng.normal(1e9, 1, 200), rng.integers(3, size=(2, 200))
        data = {"x": x, "y": x + 1e3, "g": g, "h": h, "w": rng.lognormal(0, 6, 200)}
        fit = fastols.ols("y ~ x * C(h) | g", data, weights="w", cov_type="HC1")
        assert fit.nobs == 200


def test_an_offset_does_not_hide_a_change(ordinary):
    X, y = ordinary(10_000)
    X, y = X + 1e8, y + 1e8
    fit = fastols.fit(X, y)
    y[5] += 0.01
    with pytest.raises(fastols.DataError, match="not the data that were fitted"):
        fit.robust(X, y)
