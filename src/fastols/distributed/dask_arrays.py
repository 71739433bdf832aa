"""The arguments of `fit` when Dask holds some of them. All are cut where X is."""

import math
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fastols.batch import Batch
from fastols.distributed import columns_of, engine, partition
from fastols.distributed.dask_graph import Graph, blocks_of
from fastols.errors import DataError, InputTypeError, counted
from fastols.given import Arrays
from fastols.model import Model
from fastols.parallel import Piece, Source
from fastols.recipe import Recipe
from fastols.sources.arrays import key_arrays
from fastols.state.total import Sum, reduce_source


class _Misaligned(Exception):
    """Partitions of unknown length, which were taken to match, do not."""


@dataclass
class DaskArrays(Arrays):
    @property
    def once(self) -> bool:
        return False

    def batches(self, model: Model | Recipe, *, drop: bool, targets: bool = True) -> Source[Batch]:
        read = self._reader(model, drop, targets)

        def runs() -> Iterator[Sequence[Piece[Batch]]]:
            graph, rows, _ = _align(self._arguments(), hopeful=False)
            start = 0
            for number, values in enumerate(graph.fetch(rows)):
                yield from map(list, read(number, start, values).runs())
                start += _length(values[0])

        return Source(runs)

    def reduce(
        self, model: Model | Recipe, reducer: Callable[[Batch], Sum], *, drop: bool
    ) -> Sum | None:
        read, threads = self._reader(model, drop, True), self.threads or 1

        def task(number: int, start: int, *values: Any) -> bytes:
            if len(set(map(_length, values))) > 1:
                raise _Misaligned
            return partition.run(
                number, lambda: reduce_source(read(number, start, values), reducer, threads, False)
            )

        def attempt(hopeful: bool) -> Sum | None:
            graph, rows, starts = _align(self._arguments(), hopeful=hopeful)
            return graph.reduce(task, [[a, *row] for a, row in zip(starts, rows, strict=True)])  # type: ignore[no-any-return]

        try:
            return attempt(hopeful=True)
        except _Misaligned:
            pass
        try:
            return attempt(hopeful=False)
        except _Misaligned:
            raise DataError("some Dask chunks do not have the sizes that they declare") from None

    def _arguments(self) -> dict[str, Any]:
        """Those that were given. A key's name is the user's, so a space keeps it apart."""
        named = {"X": self.X, "y": self.y, "weights": self.weights}
        named |= {f"{name} ": labels for name, labels in self.keys.items()}
        return {name: _sliceable(v, name) for name, v in named.items() if v is not None}

    def _reader(
        self, model: Model | Recipe, drop: bool, targets: bool
    ) -> Callable[[int, int, Sequence[Any]], Source[Batch]]:
        if targets and self.y is None:
            raise InputTypeError("y is missing: pass Dask collections as X and y, not as chunks")
        arguments = self._arguments()
        if isinstance(model, Recipe):
            sample = Arrays(
                _stand_in(arguments["X"]), _stand_in(arguments["y"]), products=self.products
            )
            run = next(iter(sample.batches(model, drop=drop).runs()))
            model = next(batch.model for piece in run for batch in piece.load())
        return partial(_read, model, list(arguments), drop, targets, self.products)


def _read(
    model: Model,
    names: list[str],
    drop: bool,
    targets: bool,
    products: bool,
    number: int,
    start: int,
    values: Sequence[Any],
) -> Source[Batch]:
    """One partition's batches, by way of the reader of local arrays."""
    named = dict(zip(names, values, strict=True))
    X, y, weights = (named.pop(name, None) for name in ("X", "y", "weights"))
    keys = key_arrays({name[:-1]: labels for name, labels in named.items()}, "keys")

    def locate(batch: Batch) -> Batch:
        place = batch.place
        source = partition.title(number)
        return replace(batch, place=place._replace(start=start + place.start, source=source))

    given = Arrays(X, y, weights, keys, products)
    return given.batches(model, drop=drop, targets=targets).map(locate)


def key_columns(keys: Any, label: str, taken: Collection[str]) -> dict[str, Any]:
    """As `key_arrays`, with the same names, but what Dask holds stays there."""
    columns = columns_of(keys)
    if not any(map(engine, columns)):
        return key_arrays(keys, label, taken)
    if hasattr(keys, "columns") and keys.ndim == 2:
        keys = {name: keys[name] for name in keys.columns}
        columns = list(keys.values())
    elif engine(keys) and keys.ndim == 2:
        columns = list(keys.T)
    if any(getattr(column, "ndim", 1) != 1 for column in columns):
        raise InputTypeError(f"{label} must be an array with a label for each row, or several")
    samples = [_stand_in(_sliceable(column, label), len(columns) + 1) for column in columns]
    sample = dict(zip(keys, samples, strict=True)) if isinstance(keys, dict) else samples
    return dict(zip(key_arrays(sample, label, taken), columns, strict=True))


def _sliceable(data: Any, name: str) -> Any:
    if isinstance(data, str | os.PathLike | Iterator | dict) or callable(data):
        raise InputTypeError(
            f"beside a Dask collection, {name.strip()} must be an array or a frame, "
            f"not {type(data).__name__}"
        )
    data = data if engine(data) or hasattr(data, "shape") else np.asarray(data)
    if not 1 <= (ndim := data.ndim if engine(data) else len(data.shape)) <= 2:
        raise DataError(f"{name.strip()} must have 1 or 2 dimensions, not {ndim}")
    if _is_array(data) and ndim == 2 and math.isnan(data.shape[1]):
        return data.copy().compute_chunk_sizes()
    return data


def _stand_in(data: Any, rows: int = 1) -> Any:
    """Zeros with the same columns, under the same names."""
    if engine(data) and not _is_array(data):
        data = data._meta
    if hasattr(data, "iloc"):
        index, zeros = range(rows), np.zeros((rows, *data.shape[1:]))
        labels = {"columns": data.columns} if data.ndim == 2 else {"name": data.name}
        return type(data)(zeros, index, **labels)
    if hasattr(data, "columns"):
        return {name: np.zeros(rows) for name in getattr(data, "column_names", data.columns)}
    return np.zeros((rows, *data.shape[1:]))


def _align(arguments: dict[str, Any], *, hopeful: bool) -> tuple[Graph, list[Any], list[int]]:
    """For each partition, a block of every argument, and the rows before it.

    Counting rows may cost as much as the fit. So if `hopeful`, collections with equally many
    partitions are taken to be cut alike, which the tasks must check.
    """
    values = [_whole_rows(v) if _is_array(v) else v for v in arguments.values()]
    blocks = [blocks_of(value) if engine(value) else [] for value in values]
    graph = Graph(blocks)
    sizes = [_known_sizes(value) for value in values]
    if None in sizes and (hopeful or len(values) == 1) and len(set(map(len, blocks))) == 1:
        numbers = range(len(blocks[0]))
        return graph, list(zip(*blocks, strict=True)), list(map(partition.nominal_start, numbers))

    unknown = [b for some, known in zip(blocks, sizes, strict=True) if not known for b in some]
    counts = iter(graph.compute([graph.call(_length, b) for b in unknown]) if unknown else ())
    bounds = [
        [0, *accumulate(known or [next(counts) for _ in some])]
        for some, known in zip(blocks, sizes, strict=True)
    ]
    for name, ends in zip(arguments, bounds, strict=True):
        if ends[-1] != bounds[0][-1]:
            raise DataError(
                f"X has {counted(bounds[0][-1], 'row')} but {name.strip()} has {ends[-1]:,}"
            )
    cuts = next(ends for ends, some in zip(bounds, blocks, strict=True) if some)
    columns = [
        _recut(graph, some, ends, cuts)
        if some
        else [graph.data(_rows(value, a, b)) for a, b in pairwise(cuts)]
        for value, some, ends in zip(values, blocks, bounds, strict=True)
    ]
    return graph, list(zip(*columns, strict=True)), cuts[:-1]


def _recut(graph: Graph, blocks: list[Any], bounds: list[int], cuts: list[int]) -> list[Any]:
    """`rechunk`, for frames too."""
    if bounds == cuts:
        return blocks
    result = []
    for start, stop in pairwise(cuts):
        first = min(bisect_right(bounds, start), len(blocks)) - 1
        parts = [
            graph.call(_rows, blocks[k], max(start - bounds[k], 0), stop - bounds[k])
            for k in range(first, max(bisect_left(bounds, stop), first + 1))
        ]
        result.append(graph.call(_join, *parts) if len(parts) > 1 else parts[0])
    return result


def _whole_rows(array: Any) -> Any:
    if array.ndim == 1 or array.numblocks[1] == 1:
        return array
    # Tall and narrow chunks, side by side, might not fit in a worker.
    return array.rechunk({1: -1} if math.isnan(array.shape[0]) else {0: "auto", 1: -1})


def _known_sizes(data: Any) -> Sequence[int] | None:
    if not engine(data):
        return [_length(data)]
    return data.chunks[0] if _is_array(data) and not math.isnan(data.shape[0]) else None


def _is_array(data: Any) -> bool:
    return bool(engine(data)) and hasattr(type(data), "numblocks")


def _length(data: Any) -> int:
    return int(data.shape[0])


def _rows(data: Any, start: int, stop: int) -> Any:
    return getattr(data, "iloc", data)[start:stop]


def _join(*parts: Any) -> Any:
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(list(parts))
    from dask.array.dispatch import concatenate_lookup

    return concatenate_lookup.dispatch(type(parts[0]))(parts)
