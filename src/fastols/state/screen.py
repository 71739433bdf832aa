"""Finding the rows of a batch that cannot be used. Clean data never come here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from fastols.batch import Array, Batch, Block, Coded, Floats, Index, Sparse
from fastols.errors import DataError
from fastols.kernel import rowwise
from fastols.kernel.pack import Rows
from fastols.levels import encode
from fastols.state import sparse
from fastols.state.plan import Layout
from fastols.state.state import State
from fastols.state.table import NO_KEY, Table
from fastols.state.tabulate import tabulate

SMALLEST_WEIGHT = np.finfo(float).smallest_normal


def screen(batch: Batch, drop: bool) -> tuple[Index, Index]:
    """The rows to fit and the rows with missing values. Rows of weight zero are in neither."""
    # Where nulls are all that can be wrong, their bitmaps say so far sooner than the values.
    nullable = [block for block in batch.blocks if isinstance(block, tuple)]
    if nullable and all(map(_is_tame, batch.blocks)):
        nulls = reduce(np.bitwise_or, map(_nulls, nullable))
        missing = np.unpackbits(nulls, count=batch.rows, bitorder="little").view(bool)
    else:
        missing = refuse_infinite(batch) != 0
    for column in batch.keys.values():
        missing |= column.codes < 0
    weighty = True
    if batch.weights is not None:
        weights = rowwise.read(Rows([batch.weights]))[0]
        _check_weights(batch, weights)
        missing |= np.isnan(weights)
        weighty = weights >= SMALLEST_WEIGHT
    dropped = np.flatnonzero(missing)
    if len(dropped) and not drop:
        lacking = np.flatnonzero(sparse.read(blanks(batch, dropped[:1]), np.zeros(1, np.int64)))
        keys = (name for name, column in batch.keys.items() if column.codes[dropped[0]] < 0)
        name = batch.model.inputs[lacking[0]] if len(lacking) else next(keys)
        raise DataError(
            f"{batch.place.describe(dropped[0])}, column {name!r}: a missing value (NaN or null). "
            'missing="drop" leaves such rows out.'
        )
    return np.flatnonzero(~missing & weighty), dropped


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


def count_blanks(batch: Batch, dropped: Index) -> Table:
    """For each group, the sums of [1, whether each input is missing] over the dropped rows."""
    model, inputs = batch.model, _inputs(batch)
    if not model.by and not isinstance(inputs[0], Sparse):
        table = Table.zeros(NO_KEY, len(model.inputs) + 1, products=False)
        counts = [_count_blank(column, dropped) for column in inputs]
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


def _count_blank(column: Block | Coded, dropped: Index) -> Array | int:
    if isinstance(column, tuple) and not isinstance(column, Coded) and _has_no_nan(column[0]):
        return int(np.bitwise_count(_nulls(column)).sum())
    blank = np.asarray(_blank(column, dropped))
    return np.array([np.count_nonzero(flags) for flags in np.atleast_2d(blank.T)])


def _blank(column: Block | Coded, rows: Index) -> Block:
    if isinstance(column, Coded):
        return column.codes[rows] < 0
    if isinstance(column, Sparse):
        some = sparse.tidy(sparse.from_scipy(sparse.to_scipy(column)[rows], column))
        return replace(some, data=np.isnan(some.data).astype(float))
    return np.isnan(rowwise.read(Rows([column]), rows)).T


def _has_no_nan(values: Array) -> bool:
    return not np.isnan(values.max())


def _is_tame(block: Block) -> bool:
    """Whether no value is NaN or too large, not even one under a null."""
    values = block[0] if isinstance(block, tuple) else block
    if isinstance(values, Sparse):
        return False
    return all(
        abs(float(end)) <= rowwise.LARGEST for end in (values.min(initial=0), values.max(initial=0))
    )


def _nulls(block: tuple[Array, Array, int]) -> Array:
    """A bit for each row, set where it is null."""
    values, bitmap, offset = block
    (start, skip), rows = divmod(offset, 8), len(values)
    valid = bitmap[start : start + (skip + rows + 7) // 8]
    if skip:
        bits = np.unpackbits(valid, count=skip + rows, bitorder="little")
        valid = np.packbits(bits[skip:], bitorder="little")
    nulls = ~valid
    nulls[-1] &= 0xFF >> (-rows % 8)
    return nulls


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
