"""The distinct labels of a factor or a key."""

import datetime
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fastols.batch import Array, Coded, Codes
from fastols.errors import DataError
from fastols.kernel import keys
from fastols.kernel.keys import KeyIndex
from fastols.kernel.text import TextIndex

_KINDS = {"O": "text", "M": "dates", "m": "spans"} | dict.fromkeys("biuf", "numbers")


class Levels:
    """Numbers labels in order of arrival. A label keeps its number for good."""

    def __init__(self, name: str, labels: Array) -> None:
        self.name, self.dtype = name, labels.dtype
        self._labels: Array | None = labels
        self._recent = threading.local()
        self._index: KeyIndex | TextIndex | None = None  # most are never searched

    def __reduce__(self) -> tuple[Any, ...]:
        return Levels, (self.name, self.labels)

    def __len__(self) -> int:
        return len(self.labels if self._index is None else self._index)

    @property
    def labels(self) -> Array:
        if self._labels is None:
            keys = self._indexed().keys
            self._labels = keys if self.dtype == object else _from_bits(keys[:, 0], self.dtype)
        return self._labels

    def are(self, labels: Array) -> bool:
        """Whether that is the very array of these labels."""
        return labels is self._labels

    def add(self, labels: Array) -> Codes:
        """The number of each label; new ones are added."""
        if not len(labels) or self.are(labels):
            return np.arange(len(labels), dtype=np.int32)
        self._widen(labels)
        index, known, before = self._indexed(), self._labels, len(self)
        self._labels = None
        codes = self._ask(index.add, labels)
        self._labels = known if len(index) == before else None
        return codes

    def find(self, labels: Array) -> Codes:
        """The number of each label, or -1."""
        return self._numbers(labels).copy()

    def _numbers(self, labels: Array) -> Codes:
        if not len(labels) or not len(self):
            return np.full(len(labels), -1, np.int32)
        if self.dtype == object and labels.dtype != object:
            # A text file's labels are typed by their look, which a few of them may belie.
            labels = np.fromiter(map(label_text, labels), object, len(labels))
        dtype = self._common(labels)
        if dtype != self.dtype:
            return Levels(self.name, self.labels.astype(dtype)).find(labels)
        return self._ask(self._indexed().find, labels)

    def _ask(self, method: Callable[[Array], Codes], labels: Array) -> Codes:
        """Batch after batch may come with the same labels, so each thread remembers its last."""
        last, *rest = getattr(self._recent, "question", (None,))
        if labels is not last or rest != [method, len(self)]:
            self._recent.question = (None,)
            self._recent.codes = method(_to_keys(labels.astype(self.dtype, copy=False)))
            self._recent.question = labels, method, len(self)
        codes: Codes = self._recent.codes
        return codes

    def recode(self, column: Coded) -> Codes:
        """The number of each row's label, or -1."""
        return translate(column.codes, self._numbers(column.labels))

    def _indexed(self) -> KeyIndex | TextIndex:
        if self._index is None:
            index = TextIndex() if self.dtype == object else KeyIndex(1)
            index.add(_to_keys(self.labels))
            self._index = index
        return self._index

    def _widen(self, labels: Array) -> None:
        """Let whole numbers become floats, say, when some arrive."""
        if labels.dtype != self.dtype:
            dtype = self._common(labels) if len(self.labels) else labels.dtype
            if dtype != self.dtype:
                self._labels, self._index, self.dtype = self.labels.astype(dtype), None, dtype

    def _common(self, labels: Array) -> np.dtype[Any]:
        before, now = _KINDS[self.dtype.kind], _KINDS[labels.dtype.kind]
        if before != now:
            raise DataError(
                f"{self.name!r} held {before}, such as {self.labels[0]!s}, and now holds {now}, "
                f"such as {labels[0]!s}. Give it one type throughout."
            )
        if labels.dtype == self.dtype:
            return self.dtype
        whole = {self.dtype.kind, labels.dtype.kind} == {"i", "u"}
        dtype = np.dtype(np.uint64) if whole else np.result_type(self.dtype, labels.dtype)
        for some in self.labels, labels:
            with np.errstate(invalid="ignore"):
                changed = (some.astype(dtype).astype(some.dtype) != some) | (whole and some < 0)
            if changed.any():
                raise DataError(
                    f"{self.name!r} holds both {self.dtype} and {labels.dtype}, and {dtype} cannot "
                    f"hold {some[changed][0]} exactly. Give it one type throughout."
                )
        return dtype


def label_text(label: Any) -> str:
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, unit="auto"))
    return str(label)


def plain_labels(labels: Array) -> list[Any]:
    # Python has no type for nanoseconds, and `tolist` would give bare integers.
    return list(labels) if labels.dtype.name.endswith("[ns]") else labels.tolist()


def ascending(labels: Array) -> Array:
    """What sorts distinct labels, which often are in order already."""
    if labels.dtype == object:  # Python compares text several times as fast as NumPy
        return np.array(sorted(range(len(labels)), key=labels.tolist().__getitem__), np.int64)
    return np.arange(len(labels)) if (labels[:-1] < labels[1:]).all() else np.argsort(labels)


def translate(codes: Array, table: Array) -> Codes:
    """table[codes], with -1 staying -1."""
    result = keys.translate(codes, np.ascontiguousarray(table, np.int32))
    return result.astype(table.dtype, copy=False)


def encode(values: Array, absent: Array | None = None) -> Coded:
    """Code an array of numbers, dates or text. NaN, NaT and None are absent too."""
    if values.dtype.kind in "fMmO":
        blank = (
            np.fromiter(map(_is_blank, values), bool)
            if values.dtype == object
            else values != values
        )
        absent = blank if absent is None else absent | blank
    if absent is not None and absent.any():
        present = encode(values[~absent])
        codes = np.full(len(values), -1, np.int32)
        codes[~absent] = present.codes
        return Coded(codes, present.labels)
    values = _canonical(values)
    levels = Levels("", values[:0])
    return Coded(levels.add(values), levels.labels)


def _is_blank(label: Any) -> bool:
    # pandas.NA compares as itself, which is neither true nor false.
    return type(label) is not str and (
        label is None or not (isinstance(same := label == label, bool | np.bool_) and same)
    )


def _canonical(values: Array) -> Array:
    """The same labels as numbers, booleans or dates if they all can be, or else as text."""
    if values.dtype == object and len(values) and not isinstance(values[0], str):
        values = _typed(values)
    kind = values.dtype.kind
    if kind == "u" and values.max(initial=0) >= 2**63:
        return values.astype(np.uint64, copy=False)
    if kind in "iuf":
        return values.astype(np.float64 if kind == "f" else np.int64, copy=False)
    if kind in "bMm":
        return values
    items = np.strings.decode(values, "utf-8", "backslashreplace") if kind == "S" else values
    return np.fromiter(map(str, items.tolist()), object, len(values))


def _typed(objects: Array) -> Array:
    """Python objects as an array of their own type, unless that would change one."""
    items = objects.tolist()
    if all(isinstance(v, datetime.date) and not getattr(v, "tzinfo", None) for v in items):
        return np.array([getattr(v, "asm8", v) for v in items], "M8")
    if not all(np.isscalar(v) or isinstance(v, datetime.timedelta) for v in items):
        return objects
    typed = np.array(items)
    return objects if typed.dtype.kind == "f" and typed.tolist() != items else typed


def _to_keys(labels: Array) -> Array:
    if labels.dtype == object:
        return labels
    if labels.dtype.kind == "f":
        labels = labels + 0.0  # -0.0 is 0.0
    return (labels.astype(np.int64) if labels.dtype == bool else labels.view(np.int64))[:, None]


def _from_bits(bits: Array, dtype: np.dtype[Any]) -> Array:
    return bits.astype(bool) if dtype.kind == "b" else bits.view(dtype)
