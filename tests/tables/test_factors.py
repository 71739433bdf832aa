"""Factors: their levels, their order, and the accuracy of fits that have them."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import exact
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import fastols
from fastols.formula.labels import Coder

Y = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0]
G = ["b", "c", "a", "b", "c", "a"]


def fit_on(g, formula="y ~ g", **options):
    return fastols.ols(formula, pa.table({"y": Y, "g": g}), **options)


def dictionary(indices, values, index_type="int32", ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(indices, index_type), values, ordered=ordered)


ENCODINGS = {
    "string": pa.array(G),
    "large": pa.array(G, pa.large_string()),
    "view": pa.array(G, pa.string_view()),
    "binary": pa.array(G, pa.binary()),
    "sliced": pa.array([None, "z", *G, "q"])[2:-1],
    "runs": pc.run_end_encode(pa.array(G)),
    "unsigned": dictionary([0, 1, 2] * 2, G[:3], "uint8"),
    "sliced dictionary": dictionary([3, 0, 1, 2, 0, 1, 2], [*G[:3], "A"], "int64")[1:],
    "duplicates": dictionary(range(6), G),
    "null entry": dictionary([1, 2, 3] * 2, [None, *G[:3]]),
    "huge": dictionary([0, 1, 2] * 2, [*G[:3], *map(str, range(50_000))]),
    "huge view": dictionary([0, 1, 2] * 2, pa.array([*G[:3], *"0123456"], pa.string_view())),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_of_text(encoding):
    fit = fit_on(ENCODINGS[encoding], "y ~ C(g)")
    assert fit.names == ["Intercept", "C(g)[T.b]", "C(g)[T.c]"]
    np.testing.assert_allclose(fit.params, [18, -13.5, -9])


@pytest.mark.parametrize("unused", [0, 100])
def test_a_null_in_the_dictionary_or_among_its_indices_is_missing(unused):
    fit = fit_on(dictionary([0, 1, 2, None, 0, 2], ["a", None, "b", *map(str, range(unused))]))
    assert (fit.names, fit.n_missing) == (["Intercept", "g[T.b]"], {"g": 2})


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ([10, 9], "10"),
        ([2**60 + 1, 2**60], str(2**60 + 1)),
        ([2.5, -0.0], "2.5"),
        ([True, False], "True"),
        ([dt.date(2021, 1, 1), dt.date(2020, 1, 1)], "2021-01-01"),
        ([dt.datetime(2020, 1, 1, 9, 30), dt.datetime(2020, 1, 1)], "2020-01-01T09:30"),
        ([dt.time(10), dt.time(9)], "10:00:00"),
        ([Decimal(10), Decimal(9)], "10"),
        (pa.array([10, 9] * 3, pa.decimal128(38, 0)), "10"),
        ([Decimal(10**25 + 1), Decimal(10**25)], str(10**25 + 1)),
    ],
    ids=str,
)
def test_levels_sort_by_value(values, name):
    fit = fit_on(values * 3 if isinstance(values, list) else values, "y ~ C(g)")
    assert fit.names[1:] == [f"C(g)[T.{name}]"]
    assert fit.params[1] == pytest.approx(-7)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"y": Y, "g": pd.Categorical(G, ["z", "c", "b", "a"], ordered=True)}),
        pl.DataFrame({"y": Y, "g": pl.Series(G, dtype=pl.Enum(["z", "c", "b", "a"]))}),
        pa.table({"y": Y, "g": dictionary([2, 1, 3] * 2, [*"zcba01234"], ordered=True)}),
    ],
    ids=["pandas", "polars", "arrow"],
)
def test_declared_order(frame):
    assert fastols.ols("y ~ g", frame).names == ["Intercept", "g[T.b]", "g[T.a]"]


def test_bins_of_pandas_cut():
    frame = pd.DataFrame({"y": Y, "g": pd.cut([1, 7, 12] * 2, [0, 5, 10, 20])})
    assert fastols.ols("y ~ g", frame).names == ["Intercept", "g[T.(5, 10]]", "g[T.(10, 20]]"]
    assert fastols.ols("y ~ C(g, ref='(5, 10]')", frame).params[0] == pytest.approx(9)


@pytest.mark.parametrize("part", ["C(g, ref='b')", "C(g, Treatment(reference='b'))"])
def test_chosen_reference(part):
    fit = fit_on(G, f"y ~ {part}")
    assert fit.names == ["Intercept", f"{part}[T.a]", f"{part}[T.c]"]
    np.testing.assert_allclose(fit.params, [4.5, 13.5, 4.5])


@pytest.mark.parametrize(
    ("g", "ref"), [([1, 0], "1"), ([-1.0, -2.0], "-1"), ([True, False], "True")]
)
def test_reference_that_is_not_text(g, ref):
    assert fit_on(g * 3, f"y ~ C(g, ref={ref})").params[0] == pytest.approx(7)


def test_unknown_reference():
    with pytest.raises(fastols.DataError, match=r"'q'.*'a', 'b' and 'c'"):
        fit_on(G, "y ~ C(g, ref='q')")


def test_the_reference_is_among_the_rows_used():
    data = {"y": [None, 5.0, *Y], "g": ["0", "1", *G], "w": [1, 0, *[1] * 6]}
    assert fastols.ols("y ~ g", pa.table(data), weights="w").names == fit_on(G).names


def test_factors_of_expressions():
    assert fit_on(range(6), "y ~ C(g > 2)").names[1:] == ["C(g > 2)[T.True]"]
    fit = fit_on([0, 1, 2, 3, 4, None], "y ~ C(g // 3)")
    assert (fit.names[1:], fit.n_missing) == (["C(g // 3)[T.1.0]"], {"g": 1})


def test_dictionaries_that_differ_from_chunk_to_chunk():
    chunks = [
        pa.table({"y": Y[:3], "g": dictionary([0, 1, 2], ["b", "c", "a"])}),
        pa.table({"y": Y[3:], "g": dictionary([1, 2, 0], ["a", "b", "c"])}),
    ]
    exact.assert_agrees(fastols.ols("y ~ g", iter(chunks), threads=1), fit_on(G))


@pytest.mark.usefixtures("apart")
def test_a_large_dictionary_shared_by_small_chunks(rng):
    g = dictionary(rng.integers(0, 40, 400), [None, *(f"g{i % 30}" for i in range(39))])
    table = pa.table({"y": rng.normal(size=400), "g": g})
    fit = fastols.ols("y ~ g", iter(table.to_batches(10)), threads=1)
    expected = fastols.ols("y ~ g", {"y": table["y"], "g": g.to_pylist()})
    assert (fit.names, fit.n_missing) == (expected.names, expected.n_missing)
    exact.assert_agrees(fit, expected)


def test_too_many_levels_are_refused_early():
    drawn = []

    def chunks():
        for i in range(100):
            drawn.append(i)
            yield pa.table({"y": np.ones(50_000), "id": np.arange(50_000) + 50_000 * i})

    with pytest.raises(fastols.LimitError, match="the limit is"):
        fastols.ols("y ~ C(id)", chunks())
    assert len(drawn) < 10


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("problem", ["plain", "offsets", "explained by g", "tight fit"])
def test_accuracy_against_exact_arithmetic(rng, rows, problem, weighted):
    g, h = rng.integers(0, 4, rows), rng.integers(0, 3, rows)
    x, z, noise = rng.normal(size=(3, rows))
    if problem == "offsets":
        x, noise = x + 1.7e9, noise + 1e9
    elif problem == "explained by g":
        z = 1e6 * g + z
    elif problem == "tight fit":
        noise *= 1e-7
    y = x + 2 * z + 3 * g + 0.5 * x * (h == 1) + noise
    w = rng.uniform(0.1, 10, rows) if weighted else None
    data = {"y": y, "x": x, "z": z, "g": np.array([*"abcd"])[g], "h": h}
    data |= {"w": w} if weighted else {}
    fit = fastols.ols("y ~ z + g + x * C(h)", data, weights="w" if weighted else None)
    H = np.eye(3)[h, 1:]
    X = np.column_stack([z, np.eye(4)[g, 1:], x, H, x[:, None] * H])
    # A timestamp times an indicator cannot be shifted. Householder QR keeps 5 digits of that one.
    exact.assert_agrees(fit, exact.solve(X, y, w), to=10 if problem == "offsets" else 11)


def test_an_unchanged_dictionary_gives_the_same_labels_on_any_thread():
    coder = Coder(keep_order=False)
    first = coder.code(pa.array(["a", "b", "a"]).dictionary_encode())
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(coder.code, pa.array(["a", "b", "b"]).dictionary_encode()).result()
    assert second.labels is first.labels
    assert list(coder.code(pa.array(["b", "a"]).dictionary_encode()).labels) == ["b", "a"]
