"""Finding the rows of a batch that cannot be used. Clean data never come here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastols.batch import Array, Batch, Block, Coded, Floats, Index, Sparse
from fastols.errors import DataError
from fastols.kernel import rowwise
from fastols.kernel.nulls import find_nulls, split_rows
from fastols.kernel.pack import Rows
from fastols.levels import encode
from fastols.state import sparse
from fastols.state.plan import Layout
from fastols.state.state import State
from fastols.state.table import NO_KEY, Table
from fastols.state.tabulate import tabulate

SMALLEST_WEIGHT = np.finfo(float).smallest_normal


class Nulls(NamedTuple):
    rows: Array  # whether each has one
    counts: Index  # in each column


def only_nulls(batch: Batch) -> Nulls | None:
    """Where nulls are all that is wrong, their bitmaps say so far sooner than the values."""
    blocks = batch.blocks
    if tuple not in map(type, blocks) or len(blocks) != len(batch.model.columns):
        return None
    found = None if isinstance(blocks[0], Sparse) else find_nulls(Rows(blocks), rowwise.LARGEST)
    return None if found is None else Nulls(*found)


def screen(batch: Batch, drop: bool, nulls: Nulls | None = None) -> tuple[Index, Index]:
    """The rows to fit and the rows with missing values. Rows of weight zero are in neither."""
    missing = nulls.rows if nulls else refuse_infinite(batch) != 0
    for column in batch.keys.values():
        missing = missing | (column.codes < 0)
    weights = None
    if batch.weights is not None:
        weights = rowwise.read(Rows([batch.weights]))[0]
        _check_weights(batch, weights)
        missing = missing | np.isnan(weights)
    used, dropped = split_rows(missing.view(np.uint8))
    if len(dropped) and not drop:
        lacking = np.flatnonzero(sparse.read(blanks(batch, dropped[:1]), np.zeros(1, np.int64)))
        keys = (name for name, column in batch.keys.items() if column.codes[dropped[0]] < 0)
        name = batch.model.inputs[lacking[0]] if len(lacking) else next(keys)
        raise DataError(
            f"{batch.place.describe(dropped[0])}, column {name!r}: a missing value (NaN or null). "
            'missing="drop" leaves such rows out.'
        )
    return used if weights is None else used[(weights >= SMALLEST_WEIGHT)[used]], dropped


def refuse_infinite(batch: Batch) -> Array:
    """Raise on a value that is too large, and flag the rows that have a NaN."""
    if not batch.blocks:
        return np.zeros(batch.rows, np.uint8)
    flags = sparse.flags(batch.blocks)
    if flags.max(initial=0) >= rowwise.TOO_LARGE:
        row = np.flatnonzero(flags >= rowwise.TOO_LARGE)[:1]
        values = sparse.read(batch.blocks, row)[:, 0]
        column = int(np.argmax(abs(values) > rowwise.LARGEST))
        problem = (
            "is not a finite number. Remove the row, or make the value NaN and drop it."
            if np.isinf(values[column])
            else f"is past {rowwise.LARGEST:g}, the most that can be squared safely. Rescale it."
        )
        raise DataError(
            f"{batch.place.describe(row[0])}, column {batch.model.columns[column]!r}: "
            f"{'infinity' if values[column] == np.inf else values[column]} {problem}"
        )
    return flags


def has_fractions(weights: Block) -> bool:
    values = weights[0] if isinstance(weights, tuple) else weights
    assert not isinstance(values, Sparse)
    return values.dtype.kind == "f" and not np.array_equal(values, np.rint(values))


def count_blanks(batch: Batch, dropped: Index, nulls: Nulls | None = None) -> Table:
    """For each group, the sums of [1, whether each input is missing] over the dropped rows."""
    model, inputs = batch.model, _inputs(batch)
    if not model.by and not isinstance(inputs[0], Sparse):
        table = Table.zeros(NO_KEY, len(model.inputs) + 1, products=False)
        known = dict(zip(map(id, batch.blocks), nulls.counts, strict=True)) if nulls else {}
        counts = [known[id(c)] if id(c) in known else _count_blank(c, dropped) for c in inputs]
        table.tally[0, 0] = table.sums[0, 0, 0] = len(dropped)
        table.sums[0, 0, 1:] = np.hstack(counts)
        return table
    # A missing key, -1, is a key like the others here.
    keys = {name: encode(batch.keys[name].codes[dropped]) for name in model.by}
    counted = replace(model, columns=model.inputs)
    state = State(counted, {})
    layout = Layout(tuple(range(1, len(model.inputs) + 1)), products=False)
    tabulate(
        state,
        Batch(counted, len(dropped), blanks(batch, dropped), None, keys),
        None,
        {model.by: layout},
    )
    state.settle()
    table = state.base
    for j, key in enumerate(keys.values()):
        table.keys[:, j] = key.labels[table.keys[:, j]]
    return table.take(table.used())


def blanks(batch: Batch, rows: Index) -> list[Block]:
    """These rows, with a column for each of the model's inputs that is 1 where they lack it."""
    return [_blank(column, rows) for column in _inputs(batch)]


def _inputs(batch: Batch) -> Sequence[Block | Coded]:
    if batch.inputs is not None:
        return batch.inputs
    weights = np.broadcast_to(1.0, batch.rows) if batch.weights is None else batch.weights
    return [*batch.blocks, weights, *(batch.keys[name] for name in batch.model.by)]


def _count_blank(column: Block | Coded, dropped: Index) -> Array:
    blank = np.asarray(_blank(column, dropped))
    return np.array([np.count_nonzero(flags) for flags in np.atleast_2d(blank.T)])


def _blank(column: Block | Coded, rows: Index) -> Block:
    if isinstance(column, Coded):
        return column.codes[rows] < 0
    if isinstance(column, Sparse):
        some = sparse.tidy(sparse.from_scipy(sparse.to_scipy(column)[rows], column))
        return replace(some, data=np.isnan(some.data).astype(float))
    return np.isnan(rowwise.read(Rows([column]), rows)).T


def _check_weights(batch: Batch, weights: Floats) -> None:
    problems = {
        "is negative": weights < 0,
        "is infinite or too large": weights > rowwise.LARGEST,
        "is not a whole number, as a frequency must be": batch.model.frequency
        and abs(weights - np.rint(np.minimum(abs(weights), 2.0**60))) > 0,
    }
    for problem, found in problems.items():
        if np.any(found):
            row = int(np.argmax(found))
            raise DataError(
                f"{batch.place.describe(row)}, column {batch.model.weights or 'weights'!r}: "
                f"the weight {weights[row]:g} {problem}"
            )
