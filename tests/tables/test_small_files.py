"""Many small files, which are decoded whole and reduced together."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastols
from fastols.errors import DataError, FileError
from fastols.sources.tables import open_table

FORMATS = ["parquet", "arrow", "csv"]
FILES, ROWS = 150, 7


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parts():
    rng = np.random.default_rng(0)
    x, y = rng.integers(-999, 999, (2, FILES, ROWS)) / 8
    g = rng.choice(["a", "b", "c"], (FILES, ROWS))
    return [pd.DataFrame({"x": x[i], "y": y[i], "g": g[i]}) for i in range(FILES)]


def save(frames, suffix, folder=lambda i: "d"):
    paths = [f"{folder(i)}/{i:03}.{suffix}" for i in range(len(frames))]
    for frame, path in zip(frames, paths, strict=True):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        if suffix == "arrow":
            frame.to_feather(path)
        else:
            getattr(frame, f"to_{suffix}")(path, index=False)
    return paths


def chunks(paths, numbers=("x", "y"), labels=()):
    source = open_table(paths).read(numbers, labels)
    return [chunk for run in source.runs() for piece in run for chunk in piece.load()]


def assert_alike(fit, expected):
    assert (list(fit.names), fit.nobs) == (list(expected.names), expected.nobs)
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-13)


@pytest.mark.parametrize("suffix", FORMATS)
def test_they_are_joined_and_every_row_keeps_its_place(suffix):
    frames = parts()
    paths = save(frames, suffix)
    found = chunks(paths)
    assert len(found) < 5
    assert [x for c in found for x in c.columns["x"].to_pylist()] == list(pd.concat(frames).x)
    unit, first = ("line", 2) if suffix == "csv" else ("row", 0)
    for chunk in found:
        for row in range(chunk.rows):
            file, within = divmod(chunk.place.start + row, ROWS)
            assert chunk.place.describe(row) == f"{unit} {first + within} of {paths[file]}"


@pytest.mark.parametrize("suffix", FORMATS)
def test_unlike_files_among_them(suffix):
    frames = parts()
    frames[3] = frames[3][["g", "y", "x"]]
    frames[20] = frames[20].rename(columns={"x": "X"})
    frames[21] = frames[21].astype({"x": int})
    frames[40] = frames[40][:0]
    frames[41] = frames[41].assign(x=np.nan)
    frames[70] = frames[70].assign(other=1)[["other", "x", "y", "g"]]
    frames[90] = pd.concat([frames[90]] * 40_000, ignore_index=True)  # small only in Parquet
    paths = save(frames, suffix, lambda i: f"d/k={i % 4}")
    frames = [f.rename(columns={"X": "x"}).assign(k=i % 4) for i, f in enumerate(frames)]
    whole, formula = pd.concat(frames), "y ~ x + g + C(k)"
    fit = fastols.ols(formula, paths, threads=1)
    assert_alike(fit, fastols.ols(formula, whole))
    assert fit.n_missing == {"x": ROWS}
    assert np.array_equal(fit.params, fastols.ols(formula, paths, threads=3).params)
    with pytest.warns(fastols.FastOLSWarning, match="7 rows"):
        np.testing.assert_array_equal(fit.predict(paths), fit.predict(whole))


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_fault_names_its_file(suffix):
    frames = parts()
    frames[100].loc[2, "x"] = np.inf
    with pytest.raises(DataError, match=rf"(row 2|line 4) of d/100\.{suffix}"):
        fastols.ols("y ~ x", save(frames, suffix))
    frames[100] = frames[100].assign(x="oops")
    with pytest.raises(DataError, match=rf"(row 0|line 2) of d/100\.{suffix}.*oops"):
        fastols.ols("y ~ x", save(frames, suffix))
    frames[100] = frames[100][["y", "g"]]
    with pytest.raises(DataError, match=rf"d/100\.{suffix} has no column 'x'"):
        fastols.ols("y ~ x", save(frames, suffix))


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: bytes(40) + data[40:]])
def test_a_damaged_file_is_named(damage):
    paths = save(parts(), "parquet")
    Path(paths[77]).write_bytes(damage(Path(paths[77]).read_bytes()))
    with pytest.raises(FileError, match=r"d/077\.parquet"):
        fastols.ols("y ~ x", paths)


@pytest.mark.parametrize(
    "texts",
    [
        ["x,y\n1,1\n\n2,2\n", "x,y\n3,3\r4,4\n"],  # a line too many, and a line too few
        ["x,y\n1,1\n2,2", "x,y\r\n3,3\r\n4,4\r\n\r\n"],
        ['x,y\n1,"1\n"\n2,2\n', "x,y\n3,3\n4,4\n"],
        ["x,y\n1,1\n2,2\n", "y,x\n9,3\n9,4\n"],
    ],
)
def test_lines_that_are_not_rows_move_no_row_to_another_file(texts):
    for k, text in enumerate(texts):
        Path(f"k={k}").mkdir()
        Path(f"k={k}/a.csv").write_bytes(text.encode())
    found = chunks(".", ["x", "k"])
    assert [x for chunk in found for x in chunk.columns["x"].to_pylist()] == [1, 2, 3, 4]
    assert [k for chunk in found for k in chunk.columns["k"].to_pylist()] == [0, 0, 1, 1]


def test_a_quote_is_not_closed_by_the_next_file():
    Path("a.csv").write_text('x,y,g\n1,2,a\n1,2,"a\n')
    Path("b.csv").write_text('x,y,g\n1,2,b\n3,4,b"\n')
    with pytest.raises(DataError, match=r"line 3 of a\.csv.*quote"):
        chunks(".")


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("order", ["abc", "cab"])
def test_categories_keep_their_order(suffix, order):
    frames = [frame.astype({"g": pd.CategoricalDtype(list(order))}) for frame in parts()]
    paths = save(frames, suffix)
    assert_alike(fastols.ols("y ~ x + g", paths), fastols.ols("y ~ x + g", pd.concat(frames)))
    assert (len(chunks(paths, labels=["g"])) < 5) == (order == "abc")


def test_columns_are_found_past_nested_ones():
    for i in range(3):
        nested = pa.array([{"x": 0, "b": 1}] * 2)
        pq.write_table(pa.table({"s": nested, "y": [1, 2], "x": [i, i]}), f"{i}.parquet")
    assert chunks(".")[0].columns["x"].to_pylist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_ledger_has_each_file(suffix):
    frames = parts()
    frames[5] = frames[5].assign(g="d")
    paths = save(frames, suffix)
    for by in None, "g":
        state = fastols.Accumulator("y ~ x", by=by).update(paths[:100]).update(paths)
        assert (state.skipped, len(state.files), state.nobs) == (100, FILES, FILES * ROWS)
    assert len(state.drop("d").files) == FILES - 1
    assert state.update(paths).skipped == FILES - 1
    assert state.nobs == FILES * ROWS


@pytest.mark.parametrize("suffix", FORMATS)
def test_numerals_after_a_file_of_one_label_are_no_factor(suffix):
    numerals = [f"${i}" for i in range(30)]
    frames = [pd.DataFrame({"y": 1, "g": labels}) for labels in (["unknown"] * 3000, numerals)]
    with pytest.raises(DataError, match=rf"d/001\.{suffix}: 'g' looks like numbers"):
        fastols.ols("y ~ g", save(frames, suffix))


def long_labels(rows):
    """A column that takes 2 kB a row once it is spelled out, and next to nothing in a file."""
    codes = pa.array(np.arange(rows) * 2 // rows, pa.int8())
    return pa.table({"g": pa.DictionaryArray.from_arrays(codes, ["a" * 2000, "b" * 2000])})


@pytest.mark.parametrize(
    ("kind", "files", "rows"),
    [("text", 2, 50_000), ("text", 30, 4000), ("parquet", 30, 4000), ("arrow", 2, 50_000)],
)
def test_long_labels_do_not_make_them_large(kind, files, rows):
    paths = [f"{i}.{'arrow' if kind == 'arrow' else 'parquet'}" for i in range(files)]
    table = long_labels(rows)
    for path in paths:
        if kind == "arrow":
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write(table)
        else:
            pq.write_table(table, path, store_schema=kind != "text")
    found = chunks(paths, (), ["g"])
    assert sum(chunk.rows for chunk in found) == files * rows
    assert sum(chunk.columns["g"].nbytes for chunk in found) < 2**26


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_together_they_have_more_categories_than_each_could_number(suffix):
    frames = [
        frame.assign(g=pd.Categorical([f"{label}{i}" for label in frame.g]))
        for i, frame in enumerate(parts())
    ]
    expected = fastols.ols("y ~ x + g", pd.concat(frames))
    fit = fastols.ols("y ~ x + g", save(frames, suffix))
    assert fit.names == expected.names
    np.testing.assert_allclose(fit.params, expected.params, atol=1e-9)


def test_json_from_another_writer_is_text():
    frame = parts()[0]
    g = pa.array([f'"{label}"' for label in frame.g], pa.json_())
    table = pa.table({"y": frame.y, "g": g})
    pq.write_table(table, "a.parquet", store_schema=False)
    expected = fastols.ols("y ~ g", {"y": frame.y, "g": g.storage})
    assert_alike(fastols.ols("y ~ g", "a.parquet"), expected)


def test_a_bar_has_its_total(capsys):
    fastols.ols("y ~ x", save(parts(), "parquet"), progress=True)
    assert "/1.05k" in capsys.readouterr().err
