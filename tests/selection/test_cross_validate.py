import exact
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fastols
from fastols import cross_validate
from fastols.selection import folds as schemes


def make(rng, rows):
    x, z, e = rng.normal(size=(3, rows))
    g, firm = rng.choice(list("bcd"), rows), rng.integers(0, 500, rows)
    y = 1 + x + (g == "c") + e
    return pd.DataFrame({"x": x, "z": 30 * z, "g": g, "firm": firm, "y": y, "w": 1 + x**2})


@pytest.fixture
def frame(rng):
    return make(rng, 303)


def chunks(frame, size):
    return (frame[start : start + size] for start in range(0, len(frame), size))


def peer_errors(steps, X, y, folds):
    options = {"cv": PredefinedSplit(folds), "scoring": "neg_mean_squared_error"}
    return -cross_val_score(make_pipeline(*steps), X, y, **options)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("options", [{}, {"groups": "firm", "folds": 3}])
def test_agrees_with_a_one_hot_pipeline(frame, options, standardize):
    frame.loc[[5, 200], "g"] = ["a", "e"]  # some training folds lack these, one the reference
    formulas = {"y ~ x": ["x"], "y ~ z + g + x": ["z", "g", "x"], "y ~ g + x - 1": ["g", "x"]}
    cv = cross_validate(formulas, frame, ridge=[0, 3, 400], standardize=standardize, **options)
    folds = cv.folds(frame)
    for errors, (formula, columns) in zip(cv.fold_mse, formulas.items(), strict=True):
        intercept = "- 1" not in formula
        drop = "first" if intercept else None
        encoder = OneHotEncoder(drop=drop, handle_unknown="ignore", sparse_output=False)
        factors = [name for name in columns if name == "g"]
        for found, alpha in zip(errors, cv.ridge, strict=True):
            steps = [
                make_column_transformer((encoder, factors), remainder="passthrough"),
                StandardScaler(with_mean=False, with_std=standardize),
                Ridge(alpha, fit_intercept=intercept),
            ]
            assert_allclose(found, peer_errors(steps, frame[columns], frame.y, folds), rtol=1e-10)


def test_agrees_with_refitting(rng, rows):
    frame = make(rng, rows)
    formulas = ["y + z ~ x*g", "y + z ~ g:x + log(w)", "y + z ~ 1"]
    cv = cross_validate(formulas, frame, ridge=2, weights="w", folds=3)
    folds = cv.folds(frame)
    for i, formula in enumerate(formulas):
        for fold in range(3):
            fit = fastols.ols(formula, frame[folds != fold], weights="w", ridge=2)
            test = frame[folds == fold]
            expected = np.average(fit.residuals(test) ** 2, axis=0, weights=test.w).mean()
            assert_allclose(cv.fold_mse[i, 0, fold], expected, rtol=1e-11)


def test_more_columns_than_rows(rng):
    frame = pd.DataFrame(rng.normal(size=(12, 20))).add_prefix("x")
    with pytest.warns(fastols.FastOLSWarning):
        cv = cross_validate("x0 ~ .", frame, folds=4)
    expected = peer_errors([LinearRegression()], frame.iloc[:, 1:], frame.x0, cv.folds(frame))
    assert_allclose(cv.fold_mse[0, 0], expected)


def test_a_tiny_error_beside_a_timestamp(rng, rows):
    t = 1.7e9 + np.arange(rows)
    frame = pd.DataFrame({"t": t, "y": 3 * t + rng.normal(0, 1e-4, rows)})
    cv = cross_validate("y ~ t", frame)
    folds, small = cv.folds(frame), frame.y - 3 * t  # which is exact
    for fold in range(5):
        a, b = exact.solve(t[folds != fold] - 1.7e9, small[folds != fold]).params
        expected = np.mean((small - a - b * (t - 1.7e9))[folds == fold] ** 2)
        assert_allclose(cv.fold_mse[0, 0, fold], expected, rtol=1e-9)


def test_an_outlier_in_one_fold_leaves_no_trace_in_its_training_rows(frame):
    before = cross_validate("y ~ x", frame)
    frame.loc[0, ["x", "w"]] = 1e30, 1e-70
    frame.loc[1:, "w"] = 1
    after, fold = cross_validate("y ~ x", frame, weights="w"), before.folds(frame)[0]
    assert_allclose(after.fold_mse[0, 0, fold], before.fold_mse[0, 0, fold], rtol=0.2)


@pytest.mark.parametrize("options", [{}, {"groups": "firm"}, {"groups": "g", "folds": 3}])
@pytest.mark.usefixtures("apart")
def test_chunks_files_and_threads_change_nothing(frame, tmp_path, options):
    for i, part in enumerate(chunks(frame, 101)):
        part.to_csv(tmp_path / f"{i}.csv", index=False)
        part.astype({"g": "category", "firm": float}).to_parquet(tmp_path / f"{i}.parquet")
    expected = cross_validate("y ~ x + z", frame, **options)
    for data in chunks(frame, 7), str(tmp_path / "*.csv"), str(tmp_path / "*.parquet"):
        cv = cross_validate("y ~ x + z", data, threads=2, **options)
        assert_allclose(cv.fold_mse, expected.fold_mse, rtol=1e-12)
        assert_array_equal(cv.folds(chunks(frame, 50)), expected.folds(frame))


def test_folds_are_balanced_seeded_and_follow_no_period(rng):
    frame = make(rng, 20_003)
    first, second = (cross_validate("y ~ x", frame, seed=s).folds(frame) for s in (0, 1))
    assert np.ptp(np.bincount(first)) == 1
    for other in second, np.arange(len(frame)) % 5, np.roll(first, 5):
        assert_allclose(np.bincount(5 * first + other) / len(frame), 1 / 25, rtol=0.15)


@pytest.mark.parametrize("count", [5, 6, 40, 41, 3000])
@pytest.mark.parametrize("label", [int, "firm {}".format, lambda day: np.datetime64(int(day), "D")])
@pytest.mark.usefixtures("apart")
def test_groups_stay_together_and_fill_every_fold(rng, monkeypatch, count, label):
    frame = make(rng, 6000).assign(firm=[label(i * count // 6000) for i in range(6000)])
    sizes, merge = [], schemes.Keyed.merge
    spy = lambda self, other: sizes.append(len(self.state.base)) or merge(self, other)  # noqa: E731
    monkeypatch.setattr(schemes.Keyed, "merge", spy)
    folds = cross_validate("y ~ x", chunks(frame, 500), groups="firm").folds(frame)
    assert (frame.assign(fold=folds).groupby("firm").fold.nunique() == 1).all()
    assert np.bincount(folds, minlength=5).min() >= 1000
    assert max(sizes) <= 5 * schemes.BUCKETS
    assert_array_equal(cross_validate("y ~ x", frame, groups="firm").folds(frame), folds)


def test_a_column_of_folds_is_no_term(frame):
    frame = frame[["y", "x", "g"]]
    cv = cross_validate("y ~ .", frame, folds="g")
    folds = frame.g.map({"b": 0, "c": 1, "d": 2})
    assert_array_equal(cv.folds(frame), folds)
    assert_allclose(cv.fold_mse[0, 0], peer_errors([Ridge(0)], frame[["x"]], frame.y, folds))
    assert np.isfinite(cv.best.predict(frame[["x"]])).all()


def test_groups_and_a_chosen_reference_may_be_the_same_factor(frame):
    cv = cross_validate('y ~ x + C(g, ref="c")', frame, groups="g", folds=3)
    assert np.isfinite(cv.fold_mse).all()
    exact.assert_agrees(cv.best, fastols.ols(cv.best_formula, frame))
    with pytest.raises(fastols.DataError, match="level 'q'"):
        cross_validate(["y ~ x", 'y ~ C(g, ref="q")'], frame)


@pytest.mark.parametrize("groups", [None, "firm"])
def test_every_formula_sees_the_same_rows(frame, groups):
    frame.loc[:9, "z"], frame.loc[9:11, "firm"] = np.nan, np.nan
    lost = 12 if groups else 10
    cv = cross_validate(["y ~ z", "y ~ x + g"], frame, groups=groups)
    assert_array_equal(np.flatnonzero(cv.folds(frame) < 0), np.arange(lost))
    exact.assert_agrees(cv.best, fastols.ols("y ~ x + g", frame[lost:]))
    assert cv.best.n_missing == {"z": 10} | ({"firm": 3} if groups else {})
    assert np.isfinite(cv.best.predict(frame[["x", "g"]])).all()
    with pytest.raises(fastols.DataError, match="row 0, column 'z'"):
        cross_validate("y ~ z", frame, missing="raise")


def test_the_result(frame, tmp_path):
    cv = cross_validate(["y ~ z", "y ~ x + g"], frame, ridge=[1e4, 1])
    table = cv.table.to_pandas()
    assert list(table) == ["formula", "ridge", "mse", "std_error", "fold_mse"]
    best = table.iloc[table.mse.argmin()]
    assert (best.formula, best.ridge) == (cv.best_formula, cv.best.ridge) == ("y ~ x + g", 1)
    assert_allclose(best.std_error, np.std(best.fold_mse, ddof=1) / 5**0.5)
    assert_allclose(cv.best.params, fastols.ols("y ~ x + g", frame, ridge=1).params)
    assert repr(cv).splitlines()[3].startswith("best")
    cv.best.save(tmp_path / "best")
    assert_array_equal(fastols.load(tmp_path / "best").predict(frame), cv.best.predict(frame))


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        ([], {}, "one or more"),
        (["y ~ x", "log(w) ~ x"], {}, "same target"),
        ("y ~ x | g", {}, "absorbs"),
        ("y ~ x", {"folds": 1}, "from 2"),
        ("y ~ x", {"folds": np.zeros(303)}, "name of a column, not ndarray"),
        ("y ~ x", {"folds": 400}, "fewer folds"),
        ("y ~ x", {"folds": "g", "groups": "firm"}, "gives the folds"),
        ("y ~ x", {"groups": "g"}, "3 groups"),
        ("y ~ x", {"groups": "frim"}, "firm"),
        ("y ~ x", {"seed": None}, "seed"),
    ],
)
def test_refusals(frame, formulas, options, message):
    with pytest.raises(fastols.FastOLSError, match=message):
        cross_validate(formulas, frame, **options)


@pytest.mark.usefixtures("apart")
def test_a_column_with_too_many_folds(rng):
    with pytest.raises(fastols.LimitError, match="groups='z'"):
        cross_validate("y ~ x", chunks(make(rng, 2000), 600), folds="z")


def test_a_seed_keeps_its_folds(rng):
    data = {"y": rng.normal(size=100), "x": rng.normal(size=100)}
    folds = fastols.cross_validate("y ~ x", data).folds(data)
    assert folds[:12].tolist() == [4, 2, 0, 3, 1, 1, 4, 0, 3, 2, 1, 0]
