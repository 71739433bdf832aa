"""Anything that holds a matrix of numbers, behind one way to read some of its rows."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fastols.batch import Array, Block, Place
from fastols.errors import DataError, FileError, InputTypeError, MissingFileError, suggestion
from fastols.kernel.pack import NATIVE
from fastols.sources.sparse import SparseRows, is_sparse


@dataclass(slots=True)
class Matrix:
    label: str  # the argument, for messages
    rows: int
    width: int
    flat: bool
    names: tuple[str, ...] | None
    parts: Sequence[Any]  # side by side; slicing one's rows gives something like an array
    stride: int = 1  # reads are cheapest at multiples of this many rows
    sparse: SparseRows | None = None

    def read(
        self, start: int, stop: int, place: Place, names: Sequence[str], drop: bool
    ) -> list[Block]:
        """Views where the kernel can read the type, and float64 copies of these rows where not."""
        blocks: list[Block] = []
        for j, part in enumerate(self.parts):
            values = part[start:stop]
            if not (type(values) is np.ndarray and values.dtype in NATIVE):
                values = _numbers(values, place, names[j:], drop)
            blocks.append(values)
        return blocks

    def select(self, names: Sequence[str]) -> "Matrix":
        """A frame's columns in the order of `names`."""
        columns = dict(zip(self.names or (), self.parts, strict=True))
        for name in names:
            if name not in columns:
                raise DataError(f"{self.label} has no column {name!r}; {suggestion(name, columns)}")
        parts = [columns[name] for name in names]
        return Matrix(self.label, self.rows, len(names), False, tuple(names), parts)


def matrix(data: Any, label: str) -> Matrix:
    names = None
    if type(data) is not np.ndarray:
        if isinstance(data, str | os.PathLike):
            data = _open_npy(os.fspath(data), label)
        elif is_sparse(data):
            rows = SparseRows(data, label)
            count, width = rows.csr.shape
            return Matrix(label, count, width, data.ndim == 1, None, [rows], sparse=rows)
        elif hasattr(data, "columns") or isinstance(data, dict):
            return _frame(data, label)
        elif hasattr(data, "to_numpy"):
            name = getattr(data, "name", None)
            names = (name,) if name and isinstance(name, str) else None
            return Matrix(label, len(data), 1, True, names, [_series(data)])
        elif hasattr(data, "keys") and not hasattr(data, "shape"):
            raise InputTypeError(f"{label} is a group of arrays; pass one of them, as in file['X']")
        elif not (hasattr(data, "shape") and hasattr(data, "__getitem__")):
            try:
                data = np.asarray(data)
            except ValueError as error:
                raise DataError(f"the rows of {label} differ in length") from error
            if data.ndim == 0:
                raise InputTypeError(f"{label} must be an array, not {type(data.item()).__name__}")
    if fields := getattr(getattr(data, "dtype", None), "names", None):
        return _frame({name: data[name] for name in fields}, label)
    shape = data.shape
    if not 1 <= len(shape) <= 2:
        raise DataError(f"{label} must have 1 or 2 dimensions, but its shape is {shape}")
    chunk = (getattr(data, "chunks", None) or [1])[0]
    width, stride = shape[1] if len(shape) == 2 else 1, chunk if isinstance(chunk, int) else 1
    return Matrix(label, shape[0], width, len(shape) == 1, names, [data], stride)


@dataclass
class _Lazy:
    """Rows that are fetched when sliced."""

    shape: tuple[int, ...]
    fetch: Callable[[slice], Any]

    def __getitem__(self, rows: slice) -> Any:
        return self.fetch(rows)


def _open_npy(path: str, label: str) -> _Lazy:
    if path.rstrip("/").endswith((".zarr", ".h5", ".hdf5", ".npz")):
        raise InputTypeError(f"{label}: open {path} with its own library, and pass the array in it")
    if "~" in path[1:] and not Path(path).exists():
        raise InputTypeError(f"{path!r} looks like a formula, which goes to fastols.ols")
    try:
        whole = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise DataError(
            f"{label}: {path} is not a whole .npy file of numbers ({error}). "
            "For Parquet or CSV, use fastols.ols."
        ) from error
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"{label}: cannot read {path}: {error.strerror}") from error
    dtype, offset, shape = whole.dtype, whole.offset, whole.shape
    order: Literal["C", "F"] = "C" if whole.flags.c_contiguous else "F"
    # A map for each piece: its pages leave this process when the piece is done.
    return _Lazy(shape, lambda rows: np.memmap(path, dtype, "r", offset, shape, order)[rows])


def _frame(data: Any, label: str) -> Matrix:
    if isinstance(data, dict) or hasattr(data, "iloc"):
        pairs = list(data.items())
    else:
        pairs = [(name, data[name]) for name in getattr(data, "column_names", None) or data.columns]
    names = tuple(str(name) for name, _ in pairs)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"{label} has two columns named {twice!r}")
    for name, column in pairs:
        if isinstance(column, str) or not hasattr(column, "__len__") or not _is_flat(column):
            raise InputTypeError(
                f"{name!r} in {label} must be a column, with a number for each row"
            )
    lengths = {len(column) for _, column in pairs} or {len(data)}
    if len(lengths) > 1:
        raise DataError(f"the columns of {label} differ in length: {sorted(lengths)}")
    parts = [_series(column) for _, column in pairs]
    return Matrix(label, lengths.pop(), len(names), False, names, parts)


def _is_flat(column: Any) -> bool:
    return len(column.shape) == 1 if hasattr(column, "shape") else np.ndim(column[:1]) == 1


def _series(column: Any) -> Any:
    if not hasattr(column, "iloc"):
        return column
    if isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    nullable = {"dtype": float, "na_value": np.nan} if column.dtype.kind in "biuf" else {}
    return _Lazy(column.shape, lambda rows: column.iloc[rows].to_numpy(**nullable))


def _numbers(values: Any, place: Place, names: Sequence[str], drop: bool) -> Array:
    def refuse(error: type[Exception], cell: Sequence[Any], what: str) -> Exception:
        column = names[cell[1] if len(cell) > 1 else 0]
        return error(f"{place.describe(cell[0])}, column {column!r}: {what}")

    if np.ma.is_masked(values):
        if not drop:
            cell = np.argwhere(np.ma.getmaskarray(values))[0].tolist()
            raise refuse(DataError, cell, 'a masked value. missing="drop" leaves such rows out.')
        return np.where(values.mask, np.nan, _numbers(values.data, place, names, drop))
    array = np.asarray(values)
    if array.dtype in NATIVE:
        return array
    if array.dtype.kind in "iuf" or not array.size:
        with np.errstate(over="ignore"):
            return array.astype(np.float32 if array.dtype == np.float16 else np.float64)
    if array.dtype.kind == "c":
        cell = np.unravel_index(np.argmax(array.imag != 0), array.shape)
        raise refuse(InputTypeError, cell, f"{array[cell]} is complex, and only real numbers fit")
    for cell, value in np.ndenumerate(array):
        if array.dtype.kind != "O" or not isinstance(value, Real | Decimal | np.bool_ | None):
            # In an array of strings, point at one that does not even look like a number.
            cell = _first_word(array) or cell
            kind = "text" if isinstance(value, str | bytes) else f"a {type(value).__name__}"
            text = np.array(array[cell]).astype(str).item()
            what = f"{text!r} is {kind}, not a number. fastols.ols takes labels and dates."
            raise refuse(InputTypeError, cell, what)
    try:
        return array.astype(np.float64)
    except OverflowError as error:
        raise DataError(f"from {place.describe(0)}: a whole number is too large to fit") from error


def _first_word(array: Array) -> tuple[int, ...] | None:
    for cell, value in np.ndenumerate(array) if array.dtype.kind == "U" else ():
        try:
            float(value)
        except ValueError:
            return cell
    return None
