"""Frames, lazy queries and iterables, as tables."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import fastols
from fastols.errors import DataError, InputTypeError
from fastols.sources.tables import open_table
from fastols.sources.tables.base import NoChunks


def chunks(source):
    return [chunk for run in source.runs() for piece in run for chunk in piece.load()]


def frame(rows=300):
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=rows), rng.integers(3, size=rows)
    g = np.array(["a", "b", "c"])[codes]
    return pd.DataFrame({"x": x, "g": g, "y": x + codes + rng.normal(size=rows)})


def thirds(d):
    return [d[:100], d[100:100], d[100:]]


SOURCES = {
    "polars": pl.from_pandas,
    "lazy": lambda d: pl.from_pandas(d).lazy(),
    "duckdb": lambda d: duckdb.connect().from_df(d),
    "table": pa.table,
    "chunked": lambda d: pa.Table.from_batches(pa.table(d).to_batches(7)),
    "batch": pa.RecordBatch.from_pandas,
    "reader": lambda d: pa.table(d).to_reader(64),
    "dataset": lambda d: ds.dataset(pa.table(d)),
    "arrays": lambda d: {name: d[name].to_numpy() for name in d},
    "lists": lambda d: d.to_dict("list"),
    "records": lambda d: d.to_records(index=False),
    "nullable": pd.DataFrame.convert_dtypes,
    "objects": lambda d: d.astype(object),
    "list": thirds,
    "iterator": lambda d: iter(thirds(d)),
    "function": lambda d: lambda: iter(thirds(d)),
    "mixed": lambda d: [{}, pl.from_pandas(d[:100]).lazy(), d[100:][["y", "g", "x"]]],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_rows(kind):
    d = frame()
    table = open_table(SOURCES[kind](d))
    assert table.once == (kind in ("reader", "iterator"))
    assert list(table.names) == ["x", "g", "y"]
    assert [table.holds_labels(name) for name in table.names] == [False, True, False]
    assert table.files == []
    for _ in range(1 if table.once else 2):
        source = table.read(["x"], ["g"])
        assert source.once == table.once
        assert source.rows in (None, len(d))
        found = chunks(source)
        for name in "x", "g":
            assert [v for c in found for v in c.columns[name].to_pylist()] == list(d[name])
        assert [c.place.start for c in found] == list(np.cumsum([0, *(c.rows for c in found)])[:-1])
    if table.once:
        with pytest.raises(DataError, match="only once"):
            chunks(table.read(["x"]))


def test_opening_draws_nothing():
    frames = iter([frame()])
    assert open_table(frames).once
    assert len(list(frames)) == 1


def test_an_empty_iterable_has_no_names():
    for empty in [], iter([]), list:
        with pytest.raises(NoChunks):
            _ = open_table(empty).names


def test_a_function_must_make_a_fresh_iterator():
    frames = iter([frame()])
    table = open_table(lambda: frames)
    chunks(table.read(["x"]))
    with pytest.raises(DataError, match="only once"):
        chunks(table.read(["x"]))


def test_numbers_are_not_copied():
    d = frame()
    (chunk,) = chunks(open_table(d).read(["x"]))
    assert chunk.columns["x"].buffers()[1].address == d["x"].to_numpy().ctypes.data


def test_a_generator_may_refill_its_buffers():
    data = np.random.default_rng(1).normal(size=(2, 3, 600_000))

    def refill():
        buffer = np.empty_like(data[:, 0])
        for j in range(3):
            buffer[:] = data[:, j]
            yield {"x": buffer[0], "y": buffer[1]}

    expected = fastols.fit(data[0].ravel(), data[1].ravel()).params
    np.testing.assert_allclose(fastols.ols("y ~ x", refill(), threads=2).params, expected, 1e-9)


def test_only_declared_orders_are_marked():
    values, order = ["a", "b"], ["b", "a"]
    categorical = pd.DataFrame({"g": pd.Categorical(values, order)})
    enum = pl.DataFrame({"g": pl.Series(values, dtype=pl.Enum(order))})
    relation = duckdb.connect().sql("SELECT 'a'::ENUM('b', 'a') AS g")
    for data in categorical, pa.table(categorical), enum, enum.lazy(), relation:
        column = chunks(open_table(data).read([], ["g"]))[0].columns["g"]
        assert column.type.ordered
        assert column.dictionary.to_pylist() == order
    for data in enum.cast(pl.Categorical), {"g": pa.array(values).dictionary_encode()}:
        assert not chunks(open_table(data).read([], ["g"]))[0].columns["g"].type.ordered


def test_a_dataset_keeps_its_filter_and_may_not_lack_a_column(tmp_path):
    d = frame()
    d.to_parquet(tmp_path / "a.parquet")
    dataset = ds.dataset(tmp_path).filter(ds.field("g") == "a")
    assert fastols.ols("y ~ x", dataset).nobs == (d.g == "a").sum()
    d[["g", "y"]].to_parquet(tmp_path / "b.parquet")
    with pytest.raises(DataError, match=r"b\.parquet has no column 'x'"):
        fastols.ols("y ~ x", ds.dataset(tmp_path))


@pytest.mark.parametrize(
    "spelling", ["{}", "1,{}00", "${}", "{} €", "{}%", "({})", "{} kg", "<{}", "0{}/02/2024"]
)
@pytest.mark.parametrize("kind", ["lists", "polars", "lazy", "duckdb", "reader", "iterator"])
def test_numbers_as_text_are_no_factor(spelling, kind):
    d = frame()
    d["g"] = [spelling.format(j % 4) for j in range(len(d))]
    with pytest.raises(DataError, match=r"row 0.*'g' looks like.*C\(g\)"):
        fastols.ols("y ~ g", SOURCES[kind](d))
    assert len(fastols.ols("y ~ C(g)", SOURCES[kind](d)).names) == 4


def test_numbers_among_objects_or_after_a_placeholder_are_no_factor():
    with pytest.raises(DataError, match=r"row 2.*'#DIV/0!'"):
        fastols.ols("y ~ x", {"y": [1, 2, 3], "x": [1.5, 2, "#DIV/0!"]})
    frames = [{"y": [1, 2], "x": ["unknown"] * 2}, {"y": range(50), "x": [*map(str, range(50))]}]
    with pytest.raises(DataError, match="looks like numbers"):
        fastols.ols("y ~ x", frames)


@pytest.mark.parametrize(
    "labels", [["1st", "2nd"], ["9E", "AA", "UA"], ["18-24", "65+"], ["N14228"], ["2024Q1"]]
)
def test_labels_may_have_digits(labels):
    assert open_table({"g": labels}).holds_labels("g")


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (np.ones((3, 2)), InputTypeError, "fastols.fit"),
        (None, InputTypeError, "not a table"),
        (iter(["a.csv"]), InputTypeError, "sorted"),
        ({"x": [1, 2], "y": [1]}, DataError, "2 rows but 'y' has 1"),
        ({"x": 1, "y": [1]}, InputTypeError, "must be a column"),
        ({"xx": [1], "y": [1]}, DataError, "did you mean 'xx'"),
        (pd.DataFrame([[1, 2, 3]], columns=["x", "x", "y"]), DataError, "ambiguous"),
        ([{"x": [1], "y": [1]}, {"y": [1]}], DataError, "chunk 1 has no column 'x'"),
    ],
)
def test_bad_input_is_named(data, error, message):
    with pytest.raises(error, match=message):
        fastols.ols("y ~ x", data)


@pytest.mark.parametrize("start", [0, 3, 8])
@pytest.mark.parametrize(("hidden", "stray"), [(0.0, 1.0), (np.inf, 1.0), (0.0, np.nan)])
def test_nulls_are_counted_whatever_lies_under_or_beside_them(start, hidden, stray):
    rng = np.random.default_rng(0)
    values, null = rng.normal(size=(3, 103)), rng.random((3, 103)) < 0.2
    values[1, 50], null[1, 50] = stray, False
    columns = {
        name: pa.array(np.where(mask, hidden, column), mask=mask)[start:-2]
        for name, column, mask in zip("yxz", values, null, strict=True)
    }
    fit = fastols.ols("y ~ x + z", columns)
    lacking, values = (null | np.isnan(values))[:, start:-2], values[:, start:-2]
    assert fit.n_missing == dict(zip("yxz", lacking.sum(axis=1), strict=True))
    y, *X = values[:, ~lacking.any(axis=0)]
    np.testing.assert_allclose(fit.params, fastols.fit(np.transpose(X), y).params, rtol=1e-13)


@pytest.mark.parametrize(
    ("dtype", "bad"), [("f8", -np.inf), ("f8", 1.1e140), ("f4", np.inf), ("f4", -np.inf)]
)
@pytest.mark.parametrize("row", [5, 6, 42])
def test_nulls_hide_no_infinity_in_a_row_that_is_used_or_dropped(dtype, bad, row):
    x, y = np.random.default_rng(0).normal(size=(2, 43)).astype(dtype)
    x[row] = bad
    with pytest.raises(DataError, match=f"row {row}, column 'x'"):
        fastols.ols("y ~ x", {"x": x, "y": pa.array(y, mask=np.isin(np.arange(43), [5, 42]))})
