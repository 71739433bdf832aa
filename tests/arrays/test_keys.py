"""Numbering keys and labels, against a dict."""

import numpy as np
import pytest

import fastols
from fastols.errors import DataError
from fastols.kernel.keys import KeyIndex, sort_rows
from fastols.kernel.text import TextIndex
from fastols.levels import Levels, encode

LEAST, MOST = -(2**63), 2**63 - 1

BATCHES = {
    "small": lambda rng, step, shape: rng.integers(-9, 9, shape),
    "rising": lambda rng, step, shape: rng.integers(0, 300, shape) + 200 * step,
    "falling": lambda rng, step, shape: rng.integers(0, 9, shape) - 5 * step,
    "spreading": lambda rng, step, shape: rng.integers(-(30**step), 30**step, shape),
    "far": lambda rng, step, shape: rng.integers(0, 9, shape) + 2**62 - 30 + 5 * step,
    "extreme": lambda rng, step, shape: rng.choice([LEAST, LEAST + 1, -1, 0, MOST], shape),
    "high bits": lambda rng, step, shape: rng.integers(-999, 999, shape) << 52,
}


def text(*labels):
    return np.array(labels, object)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("kind", BATCHES)
def test_keys_are_numbered_in_order_of_arrival(rng, kind, width):
    index, seen = KeyIndex(width), {}
    for step, rows in enumerate([0, 1, 255, 257, 1500, 0, 3, 4000, 10]):
        keys = BATCHES[kind](rng, step, (rows, width))
        tuples = list(map(tuple, keys.tolist()))
        assert index.find(keys).tolist() == [seen.get(key, -1) for key in tuples]
        assert index.add(keys).tolist() == [seen.setdefault(key, len(seen)) for key in tuples]
    assert list(map(tuple, index.keys.tolist())) == list(seen)
    assert index.find(index.keys).tolist() == list(range(len(seen)))


def test_keys_outside_the_box_are_not_found():
    index = KeyIndex(2)
    index.add(np.indices((3, 3)).reshape(2, -1).T)
    outside = np.array([[0, 3], [1, -1], [3, 0], [LEAST, 0], [0, MOST], [2**32, 1]])
    assert (index.find(outside) == -1).all()


def test_columns_of_any_width_and_stride(rng):
    keys = rng.integers(-5, 5, (600, 3))
    records = np.zeros(600, "u1,i8")
    records["f1"] = keys[:, 2]
    columns = [keys[::-1, 0].astype(np.int32)[::-1], keys[:, 1].astype(np.int8), records["f1"]]
    np.testing.assert_array_equal(KeyIndex(3).add(columns), KeyIndex(3).add(keys))


def test_sorting_rows_is_stable_and_keeps_empty_keys(rng):
    key, index = rng.choice(np.int32([1, 2, 4]), 500), np.arange(500) * 3
    order, bounds = sort_rows(key, 6, index)
    np.testing.assert_array_equal(order, index[np.argsort(key, kind="stable")])
    np.testing.assert_array_equal(np.diff(bounds), np.bincount(key, minlength=6))


def test_a_remembered_answer_does_not_outlive_a_new_label():
    levels, asked = Levels("g", text("a")), text("b", "a", "c")
    assert levels.find(asked).tolist() == [-1, 0, -1]
    levels.add(text("c"))
    assert levels.find(asked).tolist() == [-1, 0, 1]
    assert levels.add(asked).tolist() == [2, 0, 1]
    levels.find(asked)[:] = 7
    assert levels.add(asked).tolist() == levels.find(asked).tolist() == [2, 0, 1]
    assert levels.labels.tolist() == ["a", "c", "b"]


def test_whole_numbers_keep_their_codes_when_floats_arrive():
    levels = Levels("g", np.array([3, 0, -1]))
    assert levels.add(np.array([0.5, -0.0, 3.0])).tolist() == [3, 1, 0]
    assert levels.find(np.array([-1, 2])).tolist() == [2, -1]


def test_floats_are_refused_beside_whole_numbers_that_they_would_confuse():
    levels = Levels("g", np.array([2**60, 2**60 + 1]))
    with pytest.raises(DataError, match="float64 cannot hold"):
        levels.add(np.array([0.5]))
    assert levels.labels.tolist() == [2**60, 2**60 + 1]


@pytest.mark.parametrize(
    "values",
    [
        np.array([2.5, np.nan, -0.0, 2.5, 0.0]),
        np.array(["2020-01-02", "NaT", "1900-01-01", "2020-01-02", "1900-01-01"], "M8[D]"),
        text("b", None, "", "b", ""),
    ],
)
def test_absent_labels_get_no_code(values):
    assert encode(values).codes.tolist() == [0, -1, 1, 0, 1]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 2**63 - 1, 2**63 + 1], np.uint64),
        np.array([-1, 2**63 + 1, 2**63 + 2], object),
        np.array([0.5, 2**60 + 1, 2**60 + 2], object),
        np.array([b"a", "é".encode(), b"\xff"]),
    ],
)
def test_distinct_keys_stay_distinct(rng, labels):
    x, y = rng.normal(size=(2, 30))
    assert fastols.fit(x, y, by=labels.repeat(10)).nobs.tolist() == [10, 10, 10]


def test_hashes_on_both_sides_of_the_sign_bit_merge(rng):
    x, y = rng.normal(size=(2, 10))
    acc = fastols.Accumulator()
    for key in 3, 2**63 + 1, 3:
        acc.update(x, y, by=np.full(10, key, np.uint64))
    assert acc.keys() == [3, 2**63 + 1]
    with pytest.raises(fastols.DataError, match="cannot hold -1"):
        acc.update(x, y, by=np.full(10, -1))


def test_an_index_knows_while_each_key_is_its_own_number():
    index = KeyIndex(1)
    index.add(np.array([0, 1, 0, *range(2000)])[:, None])
    assert index.counting
    index.add(np.array([[2001], [2000]]))
    assert not index.counting


def test_numbers_that_come_again_keep_their_codes():
    levels, labels = Levels("g", np.array([5, 9])), np.array([7, 5])
    for other in [], [8], [0.5]:
        assert levels.add(labels).tolist() == levels.add(labels).tolist() == [2, 0]
        levels.add(np.array(other))


class Colliding(str):
    def __hash__(self):
        return len(self)


@pytest.mark.parametrize("kind", [str, Colliding])
def test_texts_are_numbered_in_order_of_arrival(rng, kind):
    index, seen = TextIndex(), {}
    for rows in 0, 1, 63, 65, 1500, 3:
        texts = np.fromiter(map(kind, rng.integers(900, size=rows)), object)
        assert index.find(texts).tolist() == [seen.get(key, -1) for key in texts]
        assert index.add(texts).tolist() == [seen.setdefault(key, len(seen)) for key in texts]
    assert index.keys.tolist() == list(seen)
