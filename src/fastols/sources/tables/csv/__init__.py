"""CSV files: bytes, to blocks of whole lines, to cells, to typed columns.

pyarrow parses a block on each thread, which measured faster than its own streaming reader and than
DuckDB's. Having the block at hand also gives any encoding or file system, and exact line numbers.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby, islice
from typing import Any, TypeAlias

import pyarrow as pa

from fastols.batch import Joined, Place
from fastols.errors import DataError
from fastols.parallel import Piece, Source, ahead
from fastols.sources.tables.base import Chunk
from fastols.sources.tables.columns import find
from fastols.sources.tables.csv import cells
from fastols.sources.tables.csv.blocks import Block, read_blocks
from fastols.sources.tables.csv.dialect import Options
from fastols.sources.tables.files import File
from fastols.sources.tables.folder import Folder
from fastols.sources.tables.joining import HANDFUL, HANDFUL_BYTES, starting
from fastols.sources.tables.reader import Request, bundles, join, listed_if_lone, ready

_Roles: TypeAlias = dict[str, tuple[cells.Converter, pa.DataType]]  # by the name asked for

# How much to see of a column that might be numerals, or text.
_SAMPLE_ROWS, _SAMPLE_BLOCKS = 2**16, 64


class CsvTable(Folder):
    remedy = cells.REMEDY

    def __init__(self, files: list[File], threads: int | None, options: Mapping[str, Any]) -> None:
        super().__init__(files, threads)
        self._options = Options.of(options)
        self._kinds: dict[str, pa.DataType] = {}
        self._unread: dict[File, Block] = {}  # the head, if it is all of its file, until it is read

    @cached_property
    def _head(self) -> Block:
        for file in self._listed:
            blocks = read_blocks(file, self._options, False, None)
            for block in blocks:
                if file.small and not file.suffixes[1] and next(blocks, None) is None:
                    self._unread[file] = block
                return block
        raise DataError(f"{self.title} is empty")

    @cached_property
    def _numeric(self) -> set[str]:
        """The columns that the parser takes for numbers all through the head."""
        names, found = self._head.dialect.names, self._head.survey()
        return {names[j] for j, values in found.items() if values.type == pa.float64()}

    @property
    def _stored(self) -> Sequence[str]:
        return [name for name in self._head.dialect.names if name]

    def _blocks(self, request: Request) -> Iterator[Block]:
        dialect = self._head.dialect
        for file in self._files:
            if block := self._unread.pop(file, None):
                yield replace(block, skip_empty=request.skip_empty)
            else:
                yield from read_blocks(file, self._options, request.skip_empty, dialect)

    def resolve(self, name: str) -> str:
        try:
            return super().resolve(name)
        except DataError as error:
            raise self._head.dialect.explain(error) from None

    def _texts(self, name: str) -> Iterator[tuple[pa.Array, Block]]:
        """A column's cells, block by block."""
        j = find(self._head.dialect.names, name, self._head.source)
        text = None if name in self._numeric else self._head.parsed.get(j)
        yield text or self._head.cells({j: pa.string()})[0][j], self._head
        files = (read_blocks(f, self._options, False, self._head.dialect) for f in self._listed)
        for block in islice(chain.from_iterable(files), 1, None):
            j = find(block.dialect.names, name, block.source)
            yield block.cells({j: pa.string()})[0][j], block

    def _first_values(self, name: str) -> tuple[pa.Array, Block] | None:
        for text, block in self._texts(name):
            if (values := cells.present(text, block.dialect)).null_count < len(text):
                return values, block
        return None

    def _stored_type(self, name: str) -> pa.DataType:
        if name in self._numeric:
            return pa.float64()
        if name not in self._kinds:
            first = self._first_values(name)
            self._kinds[name] = cells.infer(first[0], first[1].dialect) if first else pa.float64()
        return self._kinds[name]

    def _stored_sample(self, name: str) -> tuple[pa.Array, Place] | None:
        first = self._first_values(name)
        return first and (first[0], first[1].place())

    def _said_text(self, name: str) -> bool:
        return self.resolve(name) in map(self.resolve, self._options.text)

    def _label_type(self, name: str) -> pa.DataType:
        """Numerals are numbers only if that loses nothing: 007 and 7 stay two labels."""
        kind = pa.string() if self._said_text(name) else self._type(name)
        if kind == pa.string() or not self._first_values(name):
            return pa.string()
        rows = 0
        for count, (text, block) in enumerate(self._texts(name), 1):
            try:
                cells.labels(text, kind, name, block)
            except DataError:
                return pa.string()
            if (rows := rows + len(text)) >= _SAMPLE_ROWS or count == _SAMPLE_BLOCKS:
                break
        return kind

    def holds_labels(self, name: str) -> bool:
        return self._said_text(name) or super().holds_labels(name)

    def _read_stored(self, request: Request) -> Source[Chunk]:
        roles: _Roles = {}
        numbers = set(request.numbers)
        for name in request.names:
            column = self.resolve(name)
            if name in numbers:
                kind = self._type(column)
                roles[name] = cells.numbers, pa.float64() if kind == pa.string() else kind
            elif name in request.labels:
                roles[name] = cells.labels, self._label_type(column)
            else:
                roles[name] = cells.verbatim, pa.string()

        def kinship(block: Block) -> object:
            return block.source if request.apart else block.dialect.layout

        def parse(blocks: list[Block]) -> list[Chunk]:
            runs = (list(run) for _, run in groupby(blocks, kinship))
            return [chunk for run in runs for chunk in _parse_all(request, roles, run)]

        def pieces() -> Iterator[Piece[Chunk]]:
            start = 0
            sized = ((b, len(b.data)) for b in self._blocks(request))
            handfuls = listed_if_lone(bundles(sized, HANDFUL_BYTES, HANDFUL))
            for chunk in chain.from_iterable(ahead(parse, handfuls, self._threads)):
                if chunk.rows:
                    yield ready(starting(chunk, start))
                start += chunk.rows

        return Source(lambda: [join(pieces(), 2**14)])


def _parse_all(request: Request, roles: _Roles, blocks: list[Block]) -> list[Chunk]:
    """As one, if every line proves to be a row, so that each file's share is known."""
    if len(blocks) > 1:
        filled = [(b.place(), data) for b in blocks if (data := b.data.rstrip(b"\r\n"))]
        data = bytearray(b"\n").join([*(data for _, data in filled), b""])
        parts = [(place, data.count(b"\n") + 1) for place, data in filled]
        lines = sum(count for _, count in parts)
        if lines and (b"\r" not in data or data.count(b"\r") == data.count(b"\r\n")):
            merged = replace(blocks[0], data=data, lines=lines, parsed={})
            with suppress(DataError):  # which the block that has the fault will place
                chunk = _parse(request, roles, merged)
                if chunk.rows == lines:
                    return [chunk._replace(place=Joined.of(parts))]
    return [_parse(request, roles, block) for block in blocks]


def _parse(request: Request, roles: _Roles, block: Block) -> Chunk:
    try:
        positions = request.positions(block.dialect.names, block.source)
    except DataError as error:
        raise block.dialect.explain(error) from None
    types = dict.fromkeys(positions, pa.string())
    uses = Counter(positions)
    for j, (convert, kind) in zip(positions, roles.values(), strict=True):
        if convert is cells.numbers and kind == pa.float64() and uses[j] == 1:
            types[j] = kind
    found, rows = block.cells(types)
    columns = {
        name: convert(found[j], kind, name, block) if found[j].type == pa.string() else found[j]
        for j, (name, (convert, kind)) in zip(positions, roles.items(), strict=True)
    }
    return Chunk(columns, rows, block.place())
