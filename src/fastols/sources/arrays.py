"""Arrays, and chunks of them, as a source of batches."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastols.batch import Array, Batch, Block, Place
from fastols.errors import DataError, InputTypeError, counted
from fastols.kernel.pack import NATIVE
from fastols.levels import encode
from fastols.machine import require_memory
from fastols.model import Model
from fastols.parallel import Piece, Source
from fastols.sources.chunks import joined, within
from fastols.sources.matrix import Matrix, matrix
from fastols.sources.sparse import is_sparse

# Given the names or the number of the regressors and of the targets, and whether y is 1-D.
ModelMaker = Callable[[tuple[str, ...] | int, tuple[str, ...] | int, bool], Model]

PIECE_BYTES = 2**25  # about a millisecond of work, beside which handing it over is small
LEAST_PIECE_BYTES = PIECE_BYTES // 4  # on less, a second thread starts too late to help


def array_source(
    model: Model | ModelMaker,
    X: Any,
    y: Any = None,
    weights: Any = None,
    keys: Mapping[str, Array] | None = None,
    *,
    drop: bool,
    targets: bool = True,
    products: bool = True,
) -> Source[Batch]:
    """Batches of X, y and weights, or of the chunks in X. `keys` run along all the rows.

    `products` says whether each piece will become a Gram matrix, which must fit in memory.
    """
    if y is None and targets and isinstance(X, tuple) and len(X) in (2, 3):
        X = X if _is_chunked(X, targets) else [X]
    if y is not None or not _is_chunked(X, targets):
        if y is None and targets:
            raise InputTypeError("y is missing: pass X and y, or chunks that are (X, y) tuples")
        reader = _Reader(model, keys or {}, drop, targets, products)
        run = reader.cut((X, y, weights), Place())
        reader.check_end()
        return Source(lambda: [run], reader.rows)
    if weights is not None:
        raise InputTypeError("with chunks, the weights go in each chunk: (X, y, weights)")

    def runs() -> Iterator[list[Piece[Batch]]]:
        reader = _Reader(model, keys or {}, drop, targets, products)
        for chunk, place in joined(draw(X)):
            if not targets and not isinstance(chunk, tuple):
                chunk = (chunk, None)
            if not (isinstance(chunk, tuple | list) and 2 <= len(chunk) <= 3):
                raise InputTypeError(
                    f"{place.source} must be a tuple (X, y) or (X, y, weights), "
                    f"not {type(chunk).__name__}"
                )
            yield reader.cut((*chunk, None)[:3], place)
        reader.check_end()

    return Source(runs, once=isinstance(X, Iterator))


def lone_batch(model: Model | ModelMaker, X: Any, y: Any, weights: Any) -> Batch | None:
    """A short cut past `array_source`, for arrays that it would only hand on as they are."""
    for array in (X, y) if weights is None else (X, y, weights):
        if not (type(array) is np.ndarray and array.dtype in NATIVE):
            return None
    shape = X.shape[:1]
    if X.ndim != 2 or y.shape != shape or (weights is not None and weights.shape != shape):
        return None
    rows, width = X.shape
    # Past a thousand columns, the reader must first ask whether the moments fit in memory.
    if not rows or width > 1000 or len(bounds(rows, width + 1, 1, _least(width + 1))) > 2:
        return None
    if not isinstance(model, Model):
        model = model(width, 1, True)
    fits = model.targets == 1 and len(model.columns) == width + 1
    return Batch(model, rows, [X, y], weights) if fits else None


def draw(chunks: Any) -> Iterable[Any]:
    """The chunks of an iterable, or of a function that returns one."""
    if callable(chunks) and not isinstance(chunks := chunks(), Iterable):
        kind = type(chunks).__name__
        raise InputTypeError(f"the function must return an iterable of chunks, not {kind}")
    result: Iterable[Any] = chunks
    return result


def _is_chunked(X: Any, targets: bool) -> bool:
    if isinstance(X, list | tuple):
        if X and is_sparse(X[0]):
            return not targets
        return targets if not X else _is_chunk(X[0])
    if hasattr(X, "shape") or isinstance(X, str | dict):
        return False
    return callable(X) or isinstance(X, Iterable)


def _is_chunk(item: Any) -> bool:
    """Whether the first item of a list is (X, y), and not a row of numbers."""
    return (
        isinstance(item, tuple | list)
        and len(item) > 0
        and hasattr(item[0], "__len__")
        and not isinstance(item[0], str | bytes)
    )


def key_arrays(keys: Any, label: str, taken: Collection[str] = ()) -> dict[str, Array]:
    """Name one array of labels or several: a frame, a dict, a list, or the columns of a matrix."""
    if hasattr(keys, "columns") or isinstance(keys, dict):
        names = keys if isinstance(keys, dict) else getattr(keys, "column_names", keys.columns)
        return {f"{name}{'_' * (name in taken)}": _labels(keys[name]) for name in names}
    if (
        isinstance(keys, list | tuple)
        and len(keys)
        and np.ndim(keys[0])
        and len(keys) < len(keys[0])
    ):
        columns = list(keys)
    elif isinstance(keys, str) or np.ndim(keys) not in (1, 2):
        raise InputTypeError(f"{label} must be an array with a label for each row, or several")
    else:
        columns = [keys] if np.ndim(keys) == 1 else list(np.asarray(keys).T)
    names = [getattr(column, "name", None) for column in columns]
    if not all(n and isinstance(n, str) and n not in taken and names.count(n) == 1 for n in names):
        names = [label] if len(columns) == 1 else [f"{label}{j}" for j in range(len(columns))]
    return {str(name): _labels(column) for name, column in zip(names, columns, strict=True)}


def _labels(column: Any) -> Array:
    if hasattr(column, "iloc") and column.hasnans and not isinstance(column.dtype, np.dtype):
        column = column.to_numpy(object, na_value=None)
    return np.asarray(column)


def bounds(
    rows: int, width: int, stride: int = 1, least: int = 0, products: bool = True
) -> list[int]:
    """Where to cut a matrix into pieces. Only its shape decides, so threads change no bit."""
    row_bytes = 8 * (width + 1)
    most = min(PIECE_BYTES, max(rows * row_bytes // 16, LEAST_PIECE_BYTES)) // row_bytes
    # Each piece pays for a check of width³/3 and a merge.
    count = -(-rows // max(most, 64 * width if products else 64, least))
    if count == 1 and rows > 3 * (width + 2) and rows * width**2 > 2e8:
        count = 2  # each half is still long enough for the fast way
    if count <= 1:
        return [0, rows]
    size = -(-rows // (count + count % 2))
    if stride <= 4 * size:
        size += -size % stride
    return [*range(0, rows, size), rows]


def _least(width: int) -> int:
    """The narrowest rows, without keys, take so little work that a thread needs more of them."""
    return 5_000_000 // width**2


@dataclass(slots=True)
class _Reader:
    """Checks chunks against the model, and cuts them into pieces."""

    model: Model | ModelMaker
    keys: Mapping[str, Array]
    drop: bool
    targets: bool
    products: bool
    rows: int = 0

    def cut(self, chunk: tuple[Any, ...], whole: Place) -> list[Piece[Batch]]:
        suffix = whole.source and f" in {whole.source}"
        X = matrix(chunk[0], "X" + suffix)
        y = matrix(chunk[1], "y" + suffix) if self.targets else None
        w = matrix(chunk[2], "weights" + suffix) if chunk[2] is not None else None
        for other in y, w:
            if other and other.rows != X.rows:
                raise DataError(
                    f"{X.label} has {counted(X.rows, 'row')} but {other.label} has {other.rows:,}"
                )
        if w and w.width != 1:
            raise DataError(f"{w.label} must be one column, not {w.width}")
        if not X.rows and (X.flat or not X.width):
            return []  # such as [], whose width says nothing
        if isinstance(self.model, Model):
            model = self.model
            if X.names or X.width != len(model.columns) - model.targets:  # names may be millions
                X = _match(X, model.regressors, model.named)
            y = y and _match(y, model.target_names, not model.flat and model.named)
        else:
            assert y is not None
            model = self.model = _first_model(self.model, X, y, self.products)
        start, self.rows = self.rows, self.rows + X.rows
        if any(len(labels) < self.rows for labels in self.keys.values()):
            self.check_end("at least " * bool(whole.source))

        def load(first: int, stop: int) -> list[Batch]:
            place = within(whole, start + first, first)
            blocks: list[Block] = (
                [X.sparse.block(first, stop)]
                if X.sparse
                else X.read(first, stop, place, model.columns, self.drop)
            )
            if y:
                blocks += y.read(first, stop, place, model.target_names, self.drop)
            weights = w.read(first, stop, place, ["weights"], self.drop)[0] if w else None
            keys = {k: encode(v[start + first : start + stop]) for k, v in self.keys.items()}
            return [Batch(model, stop - first, blocks, weights, keys, place)]

        products = self.products and self.targets
        if X.sparse:
            # A piece has moments for each of its groups, so it should have many rows of each.
            least = 32 * _distinct(self.keys, start, self.rows) if model.by and self.keys else 0
            cuts = X.sparse.bounds(least, products)
        else:
            least = _least(len(model.columns)) if products and not self.keys else 0
            cuts = bounds(X.rows, len(model.columns), X.stride, least, products)
        return [Piece(partial(load, a, b), b - a) for a, b in pairwise(cuts)]

    def check_end(self, bound: str = "") -> None:
        for name, labels in self.keys.items():
            if len(labels) != self.rows:
                rows = counted(self.rows, "row")
                raise DataError(f"X has {bound}{rows} but {name} has {len(labels):,}")


def _distinct(keys: Mapping[str, Array], start: int, stop: int) -> int:
    """About how many groups the rows interleave, judging by the first of them."""
    head = slice(start, min(stop, start + 2**17))
    return max(len(encode(labels[head]).labels) for labels in keys.values())


def _first_model(make: ModelMaker, X: Matrix, y: Matrix, products: bool) -> Model:
    if not y.width:
        raise DataError(f"{y.label} has no columns")
    width = X.width + y.width
    if products:
        advice = 'Is X transposed? If not, use fastols.fit with solver="iterative".'
        require_memory(64 * width**2, f"The moments of {X.width:,} columns", advice)
    else:
        require_memory(400 * width, f"A fit of {X.width:,} columns", "Is X transposed?")
    return make(X.names or X.width, y.names or y.width, y.flat)


def _match(given: Matrix, names: tuple[str, ...], by_name: bool) -> Matrix:
    if by_name and given.names and not given.flat and given.names != names:
        return given.select(names)
    if given.width != len(names):
        hint = "; write a single row as [[...]]" if given.flat and given.rows == len(names) else ""
        width = counted(given.width, "column")
        raise DataError(f"{given.label} has {width}, but the model has {len(names)}{hint}")
    return given
