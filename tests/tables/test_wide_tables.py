"""Tables of many columns, which are taken from pandas and from Parquet in ways of their own."""

import exact
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastols
from fastols.errors import DataError
from fastols.sources.tables import open_table


def frame(rows, width):
    values = np.random.default_rng(0).integers(-99, 99, (rows, width + 1)).astype(float)
    return pd.DataFrame(values, columns=[*(f"x{j}" for j in range(width)), "y"])


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_pandas_matrix_and_a_frame_of_several_types(order):
    data = frame(500, 20)
    data = pd.DataFrame(np.array(data, order=order), columns=data.columns, copy=False)
    expected = exact.solve(data.to_numpy()[:, :-1], data["y"].to_numpy())
    for given in data, data[::-1], data.astype("i2"), data.astype({"x3": "i8", "x5": "Int64"}):
        exact.assert_agrees(fastols.ols("y ~ .", given), expected)


def test_labels_that_are_missing_only_later_in_a_wide_frame():
    data = frame(50, 20).assign(g=pd.array([2**60, 2**60 + 1] * 24 + [None] * 2))
    assert len(fastols.ols("y ~ x0 + C(g)", data).names) == 3


@pytest.mark.parametrize("groups", [1, 2])
def test_row_groups_that_are_decoded_whole(groups, tmp_path):
    data, path = frame(groups * 15_001, 150), tmp_path / "wide.parquet"
    pq.write_table(pa.table(data), path, row_group_size=15_001)
    fit = fastols.ols("y ~ .", path)
    np.testing.assert_allclose(fit.params, fastols.ols("y ~ .", data).params, atol=1e-13)
    exact.assert_identical(fastols.ols("y ~ .", path, threads=1), fit)
    data.loc[len(data) - 2, "x7"] = np.inf
    pq.write_table(pa.table(data), path, row_group_size=15_001)
    with pytest.raises(DataError, match=rf"row {len(data) - 2} of .*wide.parquet, column 'x7'"):
        fastols.ols("y ~ .", path)


def test_columns_that_pandas_holds_apart_are_not_copied():
    columns = {name: np.array(values) for name, values in frame(50, 20).items()}
    source = open_table(pd.DataFrame(columns, copy=False)).read(list(columns))
    ((piece,),) = source.runs()
    (chunk,) = piece.load()
    assert all(np.shares_memory(chunk.columns[name], columns[name]) for name in columns)
