"""Writing tables, and replacing files."""

import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastols.atomic import replacing
from fastols.errors import DataError, FileError, OptionError
from fastols.sources.tables.write import Writer

NAMES = ["a.parquet", "a.csv", "a.tsv", "a.csv.gz"]


def load(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    delimiter = "\t" if path.suffix == ".tsv" else ","
    return pd.read_csv(path, sep=delimiter, dtype={"id": str})


@pytest.mark.parametrize("name", NAMES)
def test_values_and_text_come_back(tmp_path, name):
    text = ["007", 'a,"b"\n\tc', "é"]
    values = np.random.default_rng(0).normal(size=(3, 3))
    ids = [pa.array(text), pa.array(text).dictionary_encode(), pa.array(text, pa.string_view())]
    buffer = np.empty(3)
    with Writer(tmp_path / name) as writer:
        for column, buffer[:] in zip(ids, values, strict=True):
            writer.write({"id": column, "value": buffer})
    found = load(tmp_path / name)
    assert list(found["id"]) == text * 3
    np.testing.assert_allclose(found["value"], values.ravel(), 1e-15)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", NAMES)
def test_no_rows(tmp_path, name):
    with Writer(tmp_path / name) as writer:
        writer.write({"value": np.empty(0)})
    assert load(tmp_path / name).to_dict("list") == {"value": []}


def test_nothing_written_is_a_valid_file(tmp_path):
    with Writer(tmp_path / "a.parquet"):
        pass
    assert len(pq.read_table(tmp_path / "a.parquet")) == 0


def test_small_writes_make_large_row_groups(tmp_path):
    with Writer(tmp_path / "a.parquet") as writer:
        for part in np.arange(1e6).reshape(100, -1):
            writer.write({"value": part})
    assert pq.read_metadata(tmp_path / "a.parquet").num_row_groups == 2
    assert (load(tmp_path / "a.parquet")["value"] == np.arange(1e6)).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_leaves_the_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt), Writer(tmp_path / name) as writer:
        writer.write({"value": np.zeros(600_000, np.int8)})
        raise KeyboardInterrupt
    with pytest.raises(DataError, match="one type"), Writer(tmp_path / name) as writer:
        writer.write({"id": pa.array([1])})
        writer.write({"id": pa.array(["a"])})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_targets(tmp_path):
    with pytest.raises(OptionError, match=r"\.parquet"):
        Writer(tmp_path / "a.xlsx")
    for path in tmp_path / "none" / "a.csv", tmp_path:
        with pytest.raises(FileError, match="cannot write"), replacing(path):
            pass


def test_replacing_keeps_the_mode_and_follows_a_link(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    with replacing(link) as temporary:
        temporary.write_text("new")
        assert target.read_text() == ""
    assert link.is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
@pytest.mark.parametrize("name", NAMES)
def test_a_write_that_fails_on_closing_names_the_file(tmp_path, rng, name):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        with pytest.raises(FileError, match=name), Writer(tmp_path / name) as writer:
            writer.write({"x": rng.normal(size=500)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())
