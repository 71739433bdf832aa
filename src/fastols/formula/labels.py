"""Arrow arrays as coded labels."""

import threading
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from fastols.batch import Array, Coded, Codes, Index
from fastols.formula.numbers import decoded, kind_of, nulls, values_of, view
from fastols.kernel.text import TextIndex
from fastols.levels import encode, translate

_SAMPLE = 2**13  # rows, among which a million identifiers would have about thirty repeats


class Coder:
    """Codes the arrays of one column. An unchanged dictionary gives the very same labels."""

    def __init__(self, keep_order: bool) -> None:
        self.keep_order = keep_order
        self.last: dict[int, _Dictionary] = {}  # by thread, as each may be in a file of its own
        self.every = range(0), np.empty(0, np.int64)  # the last range that served as labels

    def code(self, array: pa.Array) -> Coded:
        if array.null_count == len(array):
            return Coded(np.full(len(array), -1, np.int32), np.empty(0, object))
        if not isinstance(array, pa.DictionaryArray):
            array = decoded(array)
            if kind_of(array.type) != "text":
                return self._code_identifiers(array) or _code_values(array)
            array = array.dictionary_encode()
        dictionary = self.last[threading.get_ident()] = self._recall(array.dictionary)
        order = dictionary.order if self.keep_order and array.type.ordered else None
        return dictionary.code(_indices(array))._replace(order=order)

    def _code_identifiers(self, array: pa.Array) -> Coded | None:
        if array.null_count or not pa.types.is_integer(array.type):
            return None
        if not (span := _filled_range(values := values_of(array))):
            return None
        if (every := self.every)[0] != span:
            every = self.every = span, np.arange(span.start, span.stop)
        codes = np.empty(len(values), np.int32)
        return Coded(np.subtract(values, np.int64(span.start), codes, casting="unsafe"), every[1])

    def _recall(self, values: pa.Array) -> "_Dictionary":
        # Only text is remembered: numbers may view an array that its owner refills.
        recent = self.last.copy().values() if kind_of(values.type) == "text" else ()
        return next((d for d in recent if values.equals(d.values)), None) or _Dictionary(values)


class _Dictionary:
    def __init__(self, values: pa.Array) -> None:
        self.values = values
        self.rows = 0  # that have been coded with it

    @cached_property
    def entries(self) -> Coded:
        return _code_values(self.values)

    @cached_property
    def order(self) -> tuple[Any, ...] | None:
        labels = self.entries.labels
        return tuple(labels.tolist()) if (labels[1:] < labels[:-1]).any() else None

    def code(self, indices: Codes) -> Coded:
        """The work, here and in the state, goes by the rows however large the dictionary is."""
        self.rows += len(indices)
        if len(self.values) > self.rows:  # too few yet to pay for converting every entry
            used = encode(indices, indices < 0)
            entries = _code_values(_take(self.values, used.labels))
            return Coded(translate(used.codes, entries.codes), entries.labels)
        codes, labels, _ = self.entries
        codes = indices if len(labels) == len(codes) else translate(indices, codes)
        if len(labels) <= len(codes):
            return Coded(codes, labels)
        used = encode(codes, codes < 0)
        return Coded(used.codes, labels[used.labels])


def _filled_range(values: Array) -> range | None:
    """A range of whole numbers, if these seem drawn at random from half of it or more, few twice.

    Numbering such identifiers would cost a trip to memory for each. The whole range serves better
    as their labels, above all since its round ends will suit the next batch too.
    """
    count, pairs = len(values), _SAMPLE * _SAMPLE / 2
    if count < 2 * _SAMPLE:
        return None
    head = values[:256]
    if len(np.unique(head)) < len(head) * 0.9:  # the usual answer, found cheaply
        return None
    # Drawn from k values, a sample has about pairs / k repeats.
    repeats = np.count_nonzero(np.diff(np.sort(values.take(_sample(count)))) == 0)
    if repeats > min(4 * pairs / count, _SAMPLE / 4):
        return None
    low, high = int(values.min()), int(values.max()) + 1
    unit = 1 << max((high - low).bit_length() - 4, 0)
    low, high = low // unit * unit, -(-high // unit) * unit
    size, share = high - low, repeats * (high - low) / pairs
    filled = share <= 2 and (size <= 2 * count or (size <= 16 * count and share > 1 / 3))
    return range(low, high) if filled and max(-low, high) < 2**53 else None


@lru_cache(maxsize=4)
def _sample(count: int) -> Index:
    return np.sort(np.random.default_rng(0).choice(count, _SAMPLE, replace=False))


def _indices(array: pa.DictionaryArray) -> Codes:
    indices = array.indices
    codes = values_of(indices).astype(np.int32, copy=False)
    absent = nulls(indices)
    return codes if absent is None else np.where(absent, np.int32(-1), codes)


def _take(dictionary: pa.Array, index: Array) -> pa.Array:
    if pa.types.is_string_view(dictionary.type):  # which Arrow cannot take from
        dictionary = dictionary.cast(pa.large_string())
    buffer = pa.py_buffer(np.ascontiguousarray(index))
    return dictionary.take(pa.Array.from_buffers(pa.int64(), len(index), [None, buffer]))


def _code_values(array: pa.Array) -> Coded:
    """Labels in order of first appearance."""
    datatype, types = array.type, pa.types
    if types.is_decimal(datatype) and datatype.scale == 0 and datatype.precision <= 18:
        values = view(array.cast(pa.int64()), np.int64)
    elif types.is_decimal(datatype) and datatype.precision > 15:
        return _code_long_decimals(array)
    elif kind_of(datatype) == "numbers":
        values = values_of(array)
    elif types.is_date32(datatype):
        values = view(array, np.int32).astype("M8[D]")
    elif kind_of(datatype) == "dates":
        values = view(array, f"M8[{getattr(datatype, 'unit', 'ms')}]")
    elif types.is_duration(datatype):
        values = view(array, f"m8[{datatype.unit}]")
    else:
        return _code_text(array)
    return encode(values, nulls(array))


def _code_long_decimals(array: pa.Array) -> Coded:
    """As whole numbers or floats where those tell the values apart, and otherwise as text."""
    codes, labels, _ = _code_text(array.cast(pa.string()))
    if array.type.scale == 0 and all(abs(int(label)) < 2**63 for label in labels):
        return Coded(codes, labels.astype(np.int64))
    short = all(len(label.replace(".", "").strip("-0")) <= 15 for label in labels)
    return Coded(codes, labels.astype(float) if short and array.type.scale else labels)


def _code_text(array: pa.Array) -> Coded:
    items = array.to_pylist()
    if kind_of(array.type) != "text":
        items = [None if item is None else _text(item, array.type) for item in items]
    texts, index = np.fromiter(items, object, len(items)), TextIndex()
    if not array.null_count:
        return Coded(index.add(texts), index.keys)
    index.add(texts[[item is not None for item in items]])
    return Coded(index.find(texts), index.keys)


def _text(item: Any, datatype: pa.DataType) -> str:
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    if closed := getattr(datatype, "closed", None):  # the intervals of pandas.cut
        left, right = closed in ("left", "both"), closed in ("right", "both")
        return f"{'(['[left]}{item['left']}, {item['right']}{')]'[right]}"
    return str(item)
