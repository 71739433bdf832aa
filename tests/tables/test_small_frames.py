"""Many small frames, which are copied as they come and reduced together."""

import exact
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastols
from fastols.errors import DataError
from fastols.sources.tables import open_table

FRAMES, ROWS = 60, 7
MAKERS = {
    "dict": dict,
    "lists": lambda columns: {name: list(values) for name, values in columns.items()},
    "batch": pa.record_batch,
    "table": pa.table,
    "polars": pl.DataFrame,
    "pandas matrix": pd.DataFrame,
    "pandas columns": lambda columns: pd.DataFrame(columns, copy=False),
}
makers = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def parts(frames=FRAMES, rows=ROWS):
    values = np.random.default_rng(0).integers(-99, 99, (frames, 3, rows)).astype(float)
    return [dict(zip("xzy", part, strict=True)) for part in values]


def column(frames, name):
    return np.concatenate([frame[name] for frame in frames])


def reference(frames):
    X = np.column_stack([column(frames, "x"), column(frames, "z")])
    return exact.solve(X, column(frames, "y"))


def chunks(frames, numbers="xzy", labels=()):
    source = open_table(frames).read(list(numbers), labels)
    return (chunk for run in source.runs() for piece in run for chunk in piece.load())


@makers
def test_they_are_joined_up_to_a_limit(make):
    frames = parts(40, 1000)
    found = list(chunks(map(make, frames)))
    assert len(found) == 4
    assert [c.place.start for c in found[1:]] == np.cumsum([c.rows for c in found])[:-1].tolist()
    exact.assert_agrees(fastols.ols("y ~ x + z", map(make, frames)), reference(frames))


@makers
def test_a_generator_may_refill_its_buffers(make):
    def refilled():
        buffers = {name: np.empty(ROWS) for name in "xzy"}
        for frame in parts():
            for name, buffer in buffers.items():
                buffer[:] = frame[name]
            yield make(buffers)

    exact.assert_agrees(fastols.ols("y ~ x + z", refilled()), reference(parts()))


@makers
def test_every_pass_makes_the_same_cuts(make):
    table = open_table([make({name: np.empty(0) for name in "xzy"}), *map(make, parts())])
    assert list(table.names) == list("xzy")
    source = table.read(list("xzy"))
    first, second = ([piece.rows for run in source.runs() for piece in run] for _ in range(2))
    assert first == second == [ROWS, (FRAMES - 1) * ROWS]


def test_a_refilled_matrix_and_refilled_categories():
    def refilled():
        matrix = np.empty((ROWS, 3))
        for frame in parts():
            matrix.T[:] = list(frame.values())
            yield pd.DataFrame(matrix, columns=list(frame), copy=False)

    def relabelled():
        labels = np.empty(2, np.int64)
        for i, frame in enumerate(parts()):
            labels[:] = i % 3 + 1, i % 3
            g = pa.DictionaryArray.from_arrays(np.arange(ROWS) % 2, labels, ordered=True)
            yield pa.table(frame | {"g": g})

    exact.assert_agrees(fastols.ols("y ~ x + z", refilled()), reference(parts()))
    found = [g for c in chunks(relabelled(), "x", ["g"]) for g in c.columns["g"].to_pylist()]
    assert found == [i % 3 + 1 - row % 2 for i in range(FRAMES) for row in range(ROWS)]


@makers
def test_errors_name_the_chunk_and_its_row(make):
    frames = parts()
    frames[0] = frames[20] = frames[21] = {name: np.empty(0) for name in "xzy"}
    frames[22]["z"][3] = np.inf
    with pytest.raises(DataError, match="row 3 of chunk 22, column 'z': infinity"):
        fastols.ols("y ~ x + z", map(make, frames))
    del frames[22]["z"]
    with pytest.raises(DataError, match="chunk 22 has no column 'z'"):
        fastols.ols("y ~ x + z", map(make, frames))
    frames[22]["z"] = np.array(list("abcdefg"))
    with pytest.raises(DataError, match="row 0 of chunk 22, column 'z': it holds text"):
        fastols.ols("y ~ x + z", map(make, frames))


@pytest.mark.parametrize("make", [pa.record_batch, pa.table, pd.DataFrame])
def test_a_matrix_with_other_columns_and_late_nulls(make):
    frames = parts()
    given = [{"unused": frame["x"] + 1, **frame} for frame in frames]
    given[30]["z"] = [None, *frames[30]["z"][1:]]
    frames[30] = {name: values[1:] for name, values in frames[30].items()}
    fit = fastols.ols("y ~ x + z", map(make, given))
    assert fit.n_dropped == 1
    exact.assert_agrees(fit, reference(frames))


@pytest.mark.parametrize("dtype", [object, "string"])
def test_pandas_columns_may_change_places_under_any_kind_of_index(dtype):
    frames, orders = parts(), [pd.Index(list(names), dtype=dtype) for names in ("xzy", "zyx")]
    given = [pd.DataFrame(frame, columns=orders[i // 5 % 2]) for i, frame in enumerate(frames)]
    exact.assert_agrees(fastols.ols("y ~ x + z", given), reference(frames))


def test_pandas_frames_are_joined_across_changes_of_header():
    frames = [pd.DataFrame(part | {f"u{i}": part["x"]}) for i, part in enumerate(parts())]
    frames[::2] = [frame[frame.columns[::-1]] for frame in frames[::2]]
    assert len(list(chunks(frames))) == 2
    exact.assert_agrees(fastols.ols("y ~ x + z", frames), reference(frames))


def test_columns_of_unequal_length_are_refused():
    frames = parts()
    frames[5]["x"], frames[6]["x"] = np.ones(ROWS - 1), np.ones(ROWS + 1)
    with pytest.raises(DataError, match="in chunk 5, 'x' has 6 rows"):
        fastols.ols("y ~ x + z", frames)


def test_libraries_types_spellings_orders_and_sizes_may_differ():
    rng, frames, given = np.random.default_rng(1), parts(200), []
    frames[100] = parts(1, 5000)[0]
    for i, frame in enumerate(frames):
        if i % 4 == 0:
            make, names = rng.choice(list(MAKERS.values())), rng.permutation(list("xzy")).tolist()
        dtype = ["f8", "f8", "i8", "i2"][i // 3 % 4]
        spell = str.upper if i % 17 == 16 else str
        given.append(make({spell(name): frame[name].astype(dtype) for name in names}))
    fit = fastols.ols("y ~ x + z", given)
    exact.assert_agrees(fit, reference(frames))
    exact.assert_identical(fastols.ols("y ~ x + z", iter(given), threads=1), fit)
    whole = {name: column(frames, name) for name in "xz"}
    np.testing.assert_array_equal(fit.predict(given), fit.predict(whole))


@makers
def test_large_whole_labels_beside_floats_are_not_rounded(make):
    frames = [frame | {"g": 2**60 + np.arange(ROWS) % 2} for frame in parts()]
    found = chunks([make(frame) for frame in frames], "xy", ["g"])
    assert {g for chunk in found for g in chunk.columns["g"].to_pylist()} == {2**60, 2**60 + 1}


@pytest.mark.parametrize("make", [pd.DataFrame, lambda f: pl.from_pandas(pd.DataFrame(f))])
@pytest.mark.parametrize("order", [None, ["mid", "low", "high"]])
def test_categories_of_their_own_or_in_a_declared_order(make, order):
    rng, frames = np.random.default_rng(2), parts()
    for frame in frames:
        frame["g"] = rng.choice(rng.choice(["low", "mid", "high"], 2), ROWS)
    given = [make(f | {"g": pd.Categorical(f["g"], order, ordered=bool(order))}) for f in frames]
    whole = {name: column(frames, name) for name in "xyg"}
    whole = make(whole | {"g": pd.Categorical(whole["g"], order, ordered=bool(order))})
    fit, expected = fastols.ols("y ~ x + g", given), fastols.ols("y ~ x + g", whole)
    assert len(list(chunks(given, "xy", ["g"]))) == 2
    assert fit.names == expected.names
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-12)


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame])
def test_kept_columns_keep_their_nulls_and_their_rows(make, tmp_path):
    frames = parts()
    notes = [[None if (i + j) % 5 == 0 else i + j / 8 for j in range(ROWS)] for i in range(FRAMES)]
    given = [make(frame | {"note": note}) for frame, note in zip(frames, notes, strict=True)]
    fit = fastols.ols("y ~ x + z", given)
    fit.predict(iter(given), out=tmp_path / "p.parquet", keep="note")
    assert pq.read_table(tmp_path / "p.parquet")["note"].to_pylist() == [
        note for some in notes for note in some
    ]


@makers
@pytest.mark.usefixtures("apart")
def test_they_can_be_kept_apart_for_other_tests(make):
    assert [chunk.rows for chunk in chunks(map(make, parts()))] == [ROWS] * FRAMES


def test_an_empty_frame_with_an_unused_scalar():
    frames = parts(5)
    frames[2] = {name: values[:0] for name, values in frames[2].items()} | {"note": "none"}
    exact.assert_agrees(fastols.ols("y ~ x + z", frames), reference(frames))


def test_an_unused_categorical_with_gaps_beside_whole_numbers_gives_no_warning(rng):
    frame = pd.DataFrame(rng.integers(99, size=(60, 9)), columns=list("yabcdefgh"))
    expected = exact.solve(frame.iloc[:, 1:].to_numpy(float), frame.y.to_numpy(float))
    frame["unused"] = pd.Categorical([None, 1] * 30)
    for data in frame, [frame[:20], frame[20:40], frame[40:]]:
        exact.assert_agrees(fastols.ols("y ~ " + " + ".join("abcdefgh"), data), expected)
