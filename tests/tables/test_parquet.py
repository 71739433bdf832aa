"""Parquet and Arrow files, and how paths become files."""

from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import fastols
from fastols.errors import DataError, FileError
from fastols.sources.tables import open_table


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, start=0, rows=10, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    x = np.arange(start, start + rows)
    pq.write_table(pa.table({"x": x, "y": x * x % 7}), path, **options)


def chunks(source):
    return [chunk for run in source.runs() for piece in run for chunk in piece.load()]


def column(data, name="x", **options):
    found = chunks(open_table(data, **options).read([], [name]))
    return [value for chunk in found for value in chunk.columns[name].to_pylist()]


def test_folders_globs_and_lists(tmp_path):
    save("d/b.parquet", 10)
    save("d/a[1].parquet")
    for other in ".hidden.parquet", "_temporary/0/c.parquet":
        save(f"d/{other}", 99)
    for other in "_SUCCESS", ".a.crc", "README.md":
        (tmp_path / "d" / other).write_text("notes")
    (tmp_path / "link").symlink_to("d")
    twice = ["d/a[1].parquet", "./d", "link/b.parquet"]
    for data in "d", "d/", tmp_path / "d", "d/*", "d/**/*.parquet", twice:
        assert column(data) == list(range(20))
    assert column(["d/b.parquet", "d/a[1].parquet"])[0] == 10


def test_partition_keys_are_columns():
    save("d/month=02/city=New%20York/0", 0, 1)
    save("d/month=10/city=__HIVE_DEFAULT_PARTITION__/0", 1, 2)
    table = open_table("d")
    assert table.names == ["x", "y", "month", "city"]
    assert [table.holds_labels(name) for name in ("month", "city")] == [False, True]
    assert column("d", "month") == [2, 10, 10]
    assert column("d/*/*", "city") == ["New York", None, None]
    save("e/x=7/a.parquet", rows=2)
    assert column("e") == [0, 1]


def test_places_are_exact_and_pieces_bounded():
    save("a.parquet", 0, 5000, row_group_size=10)
    save("b.parquet", 5000, 0)
    save("c.parquet", 5000, 3_000_000, row_group_size=3_000_000, use_dictionary=False)
    source = open_table(".").read(["x"])
    assert source.rows == 3_005_000
    assert max(piece.rows for run in source.runs() for piece in run) <= 2**17
    found = chunks(source)
    assert len(found) < 30
    assert sum(chunk.rows for chunk in found) == source.rows
    assert all(chunk.columns["x"][0].as_py() == chunk.place.start for chunk in found)
    assert found[1].place.describe(3) == "row 3 of c.parquet"


def test_files_are_identified_and_chosen(tmp_path):
    save("k=a/1.parquet")
    save("k=7/2.parquet", 10)
    table = open_table(".")
    first, second = table.files
    assert (first.name, first.path) == ("k=7/2.parquet", str(tmp_path / "k=7/2.parquet"))
    (chunk,) = chunks(table.only([first]).read(["x"], ["k"]))
    assert (chunk.place.source, chunk.place.start) == (first.name, 0)
    assert chunk.columns["k"][0].as_py() == "7"
    assert chunks(table.only([]).read(["x"])) == []
    before = second.identify()
    assert before[0] == (tmp_path / second.name).stat().st_size
    assert open_table(".").files[1].identify() == before
    save(second.name, 1)
    assert second.identify() != before


def test_columns_are_matched_by_name():
    pq.write_table(pa.table({"x": pa.nulls(1), "y": [0.5]}), "a.parquet")
    pq.write_table(pa.table({"y": [0], "X": ["b"]}), "b.parquet")
    assert open_table(".").holds_labels("x")
    assert column(".") == [None, "b"]
    pq.write_table(pa.table({"y": [0]}), "c.parquet")
    with pytest.raises(DataError, match=r"c\.parquet has no column 'x'"):
        column(".")


def test_a_declared_order_survives_a_file():
    values, order = ["a", "b", "c"] * 3, ["c", "b", "a"]
    y = np.arange(9.0) ** 2
    frame = pd.DataFrame({"g": pd.Categorical(values, order), "y": y})
    frame.to_parquet("pandas.parquet", row_group_size=2)
    frame.to_feather("pandas.arrow")
    enum = pl.DataFrame({"g": pl.Series(values, dtype=pl.Enum(order)), "y": y})
    enum.write_parquet("polars.parquet", row_group_size=2)
    for path in "pandas.parquet", "pandas.arrow", "polars.parquet":
        assert list(fastols.ols("y ~ g", path).names) == ["Intercept", "g[T.b]", "g[T.a]"]
    frame[::-1].to_parquet("lost.parquet", use_dictionary=False)
    assert list(fastols.ols("y ~ g", "lost.parquet").names) == ["Intercept", "g[T.b]", "g[T.c]"]


def test_the_row_numbers_of_pandas_are_no_column():
    pd.DataFrame({"x": [1, 2, 3]}, index=[5, 1, 2]).to_parquet("a.parquet")
    assert open_table("a.parquet").names == ["x"]


def test_numbers_stored_as_text_are_no_factor():
    pq.write_table(pa.table({"x": [None, "1.5", "2"], "y": [1, 2, 3]}), "a.parquet")
    with pytest.raises(DataError, match=r"row 1 of a\.parquet.*'1\.5'.*C\(x\)"):
        fastols.ols("y ~ x", "a.parquet")


def test_arrow_files_and_streams():
    table = pa.table({"y": range(10), "x": range(10)})
    pyarrow.feather.write_feather(table, "a.feather", chunksize=3)
    with pa.ipc.new_stream("b.arrows", table.schema) as writer:
        writer.write_table(table, 4)
    assert column(".") == [*range(10)] * 2


def test_file_systems(tmp_path):
    save("d/k=1/a.parquet")
    (tmp_path / "d/b.txt").write_text("x,y\n1,2\n")
    subtree = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    memory = fsspec.filesystem("memory")
    memory.put(str(tmp_path / "d"), "/d", recursive=True)
    for filesystem in subtree, memory:
        for path in "d", "d/*/*.parquet", "d/**/a.*", "d/k=1/a.parquet":
            assert column(path, "k", filesystem=filesystem) == [1] * 10
        assert column("d/b.txt", filesystem=filesystem) == [1]
    assert open_table("d", filesystem=subtree).files[0].path == open_table("d").files[0].path
    paths = {
        open_table(p, filesystem=memory).files[0].path for p in ("d", "memory://d/k=1/a.parquet")
    }
    assert paths == {"memory://d/k=1/a.parquet"}
    memory.rm("/d", recursive=True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("god.parquet", "did you mean 'good.parquet'"),
        ("none/*.parquet", "no files"),
        (["good.parquet", "cut.parquet"], r"cut\.parquet.*cut short"),
        (["good.parquet", "a.csv"], "one kind"),
        ("a.xlsx", "save it as"),
        ("delta", "Delta table"),
        ("s3://bucket/a.parquet", "filesystem="),
    ],
)
def test_bad_paths_are_named(tmp_path, data, message):
    for path in "good.parquet", "delta/a.parquet", "delta/_delta_log/0.checkpoint.parquet":
        save(path)
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "good.parquet").read_bytes()[:-20])
    for path in "a.csv", "a.xlsx":
        (tmp_path / path).write_text("x,y\n")
    with pytest.raises(FileError, match=message):
        column(data)


def test_a_lone_row_group_is_shared_among_threads():
    save("a.parquet", 0, 300_000, use_dictionary=False)
    source = open_table("a.parquet").read(["x"])
    assert [piece.rows for run in source.runs() for piece in run] == [100_000] * 3
