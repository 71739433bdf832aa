"""One chunk from several small files, as a chunk costs some Python however few its rows."""

from collections.abc import Iterator
from itertools import groupby
from typing import TypeAlias

import pyarrow as pa

from fastols.batch import Joined, Place, parts_of
from fastols.sources.tables.base import Chunk
from fastols.sources.tables.columns import whole
from fastols.sources.tables.reader import Request

HANDFUL, HANDFUL_BYTES = 64, 2**20  # of small files, which one thread decodes at a time

Placed: TypeAlias = tuple[pa.Table, Place]


def alike(tables: list[Placed], request: Request) -> Iterator[Placed]:
    """The tables, with neighbours that have one schema as one, unless they are to stay apart."""
    if len(tables) < 2 or request.apart:
        yield from tables
        return
    try:  # far quicker than comparing the schemas one by one
        table = pa.concat_tables([table for table, _ in tables])
    except pa.ArrowInvalid:
        yield from alike(tables[: len(tables) // 2], request)
        yield from alike(tables[len(tables) // 2 :], request)
        return
    yield table, Joined.of([(place, table.num_rows) for table, place in tables])


def chunk_of(table: pa.Table, place: Place, request: Request) -> Chunk | None:
    """None if that might lose an order which a dictionary declares."""
    columns = {}
    positions = request.positions(table.schema.names, place.source)
    for name, j in zip(request.names, positions, strict=True):
        if isinstance((column := table.column(j)).type, pa.DictionaryType):
            if not is_sorted_text(column):
                return None
            column = column.cast(pa.dictionary(pa.int32(), column.type.value_type))  # unordered
        columns[name] = whole(column)
    return Chunk(columns, table.num_rows, place)


def is_sorted_text(column: pa.ChunkedArray) -> bool:
    if column.type.value_type not in (pa.string(), pa.large_string()):
        return False
    distinct = (values for values, _ in groupby(chunk.dictionary for chunk in column.chunks))
    return all(not v.null_count and (items := v.to_pylist()) == sorted(items) for v in distinct)


def starting(chunk: Chunk, start: int) -> Chunk:
    """The same chunk, once the rows before it have been counted."""
    return Chunk(chunk.columns, chunk.rows, Joined.of(parts_of(chunk.place, chunk.rows), start))
