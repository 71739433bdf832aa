"""Parquet and Arrow files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fastols.batch import Place
from fastols.errors import DataError
from fastols.parallel import Piece, Source
from fastols.sources.tables.base import Chunk
from fastols.sources.tables.columns import is_text, pandas_categoricals, whole, with_order
from fastols.sources.tables.files import File
from fastols.sources.tables.folder import Folder
from fastols.sources.tables.frames import Frame
from fastols.sources.tables.reader import Request, bundles, join, ready

# A prediction holds a piece's output, so a row group with more values than this is split.
_PIECE_VALUES = 2**21
# Rows of a group that is decoded whole: reading in batches would hold two copies of a page of each
# column, which is more.
_WHOLE = 2**15
# Rows of a small file with text. Past them, spelling out each row's label could take any amount of
# memory, and decoding labels as a dictionary repays the Python that it costs.
_TEXT_ROWS = 2**15
_SAMPLE_ROWS = 2**12
_FOOTER_BYTES = 2**22  # kept from counting the rows until reading them; they grow tenfold parsed


class _Plan(NamedTuple):
    """How to read some columns of a file."""

    file: File
    footer: pq.FileMetaData
    columns: dict[str, str]  # the stored name, by the name asked for
    text: list[str]  # to decode as dictionaries
    ordered: set[str]

    def chunks(
        self, groups: Sequence[int], rows: int, place: Place, threads: bool = False
    ) -> Iterator[Chunk]:
        with self.file.open() as stream:
            # By default the reader buffers whole column chunks, and keeps them. Of a page that is
            # larger than the buffer, only the buffer's share is copied twice.
            reader = pq.ParquetFile(
                stream,
                metadata=self.footer,
                read_dictionary=self.text,
                pre_buffer=False,
                buffer_size=2**22 if self.file.filesystem else 2**13,
                page_checksum_verification=True,
            )
            start, source, first = place.start, place.source, place.first
            names = list(dict.fromkeys(self.columns.values()))
            if names and len(groups) == 1 and self.footer.row_group(groups[0]).num_rows <= _WHOLE:
                batches = reader.read_row_groups(groups, names, threads).to_batches(rows)
            else:
                batches = reader.iter_batches(rows, groups, names, use_threads=threads)
            for batch in batches:
                columns = {
                    name: with_order(batch.column(stored), stored in self.ordered)
                    for name, stored in self.columns.items()
                }
                yield Chunk(columns, len(batch), Place(start, source, first))
                start, first = start + len(batch), first + len(batch)


class ParquetTable(Folder):
    def __init__(self, files: list[File], threads: int | None) -> None:
        super().__init__(files, threads)
        self._unread: dict[File, pq.ParquetReader] = {}  # the first, if small, until it is read
        self._footers: dict[File, pq.FileMetaData] = {}  # or else its footer

    @cached_property
    def _schema(self) -> pa.Schema:
        file = self._listed[0]
        if file.small and (reader := _open_small(_contents(file))):
            self._unread[file], footer = reader, reader.metadata
        else:
            self._footers[file] = footer = _footer(file)
        return footer.schema.to_arrow_schema()

    @property
    def _stored(self) -> Sequence[str]:
        # pandas stores a shuffled frame's row numbers, which are no column of the user's.
        return [name for name in self._schema.names if not name.startswith("__index_level_")]

    def _stored_type(self, name: str) -> pa.DataType:
        kind = self._schema.field(name).type
        for file in self._listed[1:] if pa.types.is_null(kind) else ():
            schema = _footer(file).schema.to_arrow_schema()
            kind = schema.field(Request([name]).positions(schema.names, file.name)[0]).type
            if not pa.types.is_null(kind):
                break
        return kind

    def _stored_sample(self, name: str) -> tuple[pa.Array, Place] | None:
        file, request = self._listed[0], Request(labels=[name])
        place = Place(0, file.name)
        if table := _small_decoder(request)(self._unread.get(file), _SAMPLE_ROWS):
            return whole(table.column(0)), place
        plan = _plan(file, self._footers.get(file) or _footer(file), request)
        for chunk in plan.chunks(range(plan.footer.num_row_groups), _SAMPLE_ROWS, place):
            return chunk.columns[name], place
        return None

    def _read_stored(self, request: Request) -> Source[Chunk]:
        footers: dict[File, pq.FileMetaData] = {}
        total: int | Callable[[], int] = self._count
        # Counting the rows at once would double a small file's cost, so that waits for a bar.
        if 2 * sum(f.size for f in self._files if f.small) <= sum(f.size for f in self._files):
            rows = held = 0
            for file in self._files:
                footer = self._footers.pop(file, None) or _footer(file)
                rows, held = rows + footer.num_rows, held + footer.serialized_size
                if held <= _FOOTER_BYTES:
                    footers[file] = footer
            total = rows

        def cut(file: File, start: int) -> Iterable[Piece[Chunk]]:
            footer = footers.pop(file, None) or _footer(file)
            if footer.num_rows:
                yield from self._cut(_plan(file, footer, request), request, start)

        pieces = partial(self._pieces, request, self._fetch, _small_decoder(request), cut)
        return Source(lambda: [join(pieces(), request.chunk_rows)], total)

    def _count(self) -> int:
        return sum(_footer(file).num_rows for file in self._files)

    def _fetch(self, files: list[File]) -> list[pq.ParquetReader | None]:
        """A step at a time for all of them, so that the threads seldom want the GIL together."""
        held = [self._unread.pop(file, None) or _contents(file) for file in files]
        return [_open_small(item) if isinstance(item, bytes) else item for item in held]

    def _cut(self, plan: _Plan, request: Request, start: int) -> Iterator[Piece[Chunk]]:
        sizes = [plan.footer.row_group(j).num_rows for j in range(plan.footer.num_row_groups)]
        lone = len(self._files) == len(sizes) == 1  # so no other piece would occupy the threads
        row = 0
        for groups in bundles(enumerate(sizes), request.chunk_rows, len(sizes)):
            rows = sum(sizes[j] for j in groups)
            if not rows:
                continue
            count = -(-rows // request.chunk_rows)
            if count > 1 and rows <= _WHOLE:  # wide, and in memory all at once anyway
                count = 2 if lone else 1
            place = Place(start + row, plan.file.name, row)
            load = partial(plan.chunks, groups, -(-rows // count), place)
            if count == 1 or (not lone and rows * (1 + len(request.keep)) <= _PIECE_VALUES):
                yield Piece(load, rows)
            else:  # it can be decoded only from its start, so here, a column to a thread
                yield from map(ready, load(self._all_cores))
            row += rows


def _contents(file: File) -> bytes:
    try:
        return file.read()
    except OSError:
        return b""


def _open_small(data: bytes) -> pq.ParquetReader | None:
    """None if the file has a fault, which reading it like any other will name."""
    # pyarrow exports this class but documents only its wrapper, `ParquetFile`, whose Python made
    # a job of tiny files a fifth slower.
    reader = pq.ParquetReader()
    try:
        reader.open(
            pa.BufferReader(data),
            pre_buffer=False,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
    except (OSError, pa.ArrowException):
        return None
    return reader


def _small_decoder(request: Request) -> Callable[[pq.ParquetReader | None, int], pa.Table | None]:
    last: tuple[list[list[str]], list[int]] = [], []  # a file's leaves, and those to read

    def decode(reader: pq.ParquetReader | None, most: int) -> pa.Table | None:
        nonlocal last
        if reader is None or not 0 < (rows := reader.metadata.num_rows) <= most:
            return None
        try:
            paths, (known, leaves) = reader.column_paths, last
            if paths != known:
                names = reader.schema_arrow.names
                used = {names[j] for j in request.positions(names, "")}
                last = paths, (leaves := [j for j, path in enumerate(paths) if path[0] in used])
            if rows > _TEXT_ROWS:
                columns = map(reader.metadata.schema.column, leaves)
                if any(column.physical_type == "BYTE_ARRAY" for column in columns):
                    return None
            return reader.read_all(leaves, use_threads=False)
        except (OSError, pa.ArrowException, DataError):
            return None

    return decode


def _footer(file: File) -> pq.FileMetaData:
    with file.open() as stream:
        return pq.read_metadata(stream)


def _plan(file: File, footer: pq.FileMetaData, request: Request) -> _Plan:
    schema = footer.schema.to_arrow_schema()
    names = schema.names
    columns = {
        name: names[j]
        for name, j in zip(request.names, request.positions(names, file.name), strict=True)
    }
    text, ordered = [], set()
    for name in (*request.labels, *request.keep):
        kind = schema.field(stored := columns[name]).type
        if is_text(kind) and name not in request.keep:
            text.append(stored)
        elif pa.types.is_dictionary(kind):
            declared = kind.ordered or stored in pandas_categoricals(schema)
            if declared and _has_dictionary(footer, stored):
                ordered.add(stored)
    return _Plan(file, footer, columns, text, ordered)


def _has_dictionary(footer: pq.FileMetaData, name: str) -> bool:
    """Without one in the file, the values come back in order of appearance."""
    group = footer.row_group(0)
    columns = map(group.column, range(group.num_columns))
    return any(
        column.path_in_schema == name and any("DICTIONARY" in e for e in column.encodings)
        for column in columns
    )


class IpcTable(Folder):
    """Arrow files or streams. They are read, and not mapped, which would count as memory in use."""

    @cached_property
    def _schema(self) -> pa.Schema:
        with self._listed[0].open() as stream:
            return self._open(stream).schema

    @property
    def _stored(self) -> Sequence[str]:
        return list(self._schema.names)

    def _stored_type(self, name: str) -> pa.DataType:
        return self._schema.field(name).type

    def _stored_sample(self, name: str) -> tuple[pa.Array, Place] | None:
        for batch in self._batches(self._listed[0], Request([name])):
            return batch.column(0)[: 2**16], Place(0, self.title)
        return None

    def _open(
        self, stream: pa.NativeFile, fields: list[int] | None = None, threads: bool = False
    ) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=threads)
        stream.seek(0)
        opener = pa.ipc.open_file if stream.read(6) == b"ARROW1" else pa.ipc.open_stream
        stream.seek(0)
        return opener(stream, options=options)

    def _batches(self, file: File, request: Request) -> Iterator[pa.RecordBatch]:
        with file.open() as stored:
            stream = pa.BufferReader(stored.read_buffer()) if file.small else stored
            fields = request.positions(self._open(stream).schema.names, file.name)
            threads = not file.small and self._all_cores
            reader = self._open(stream, sorted(set(fields)) or [0], threads)
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            yield from reader

    def _read_stored(self, request: Request) -> Source[Chunk]:
        def decode(file: File, most: int) -> pa.Table | None:
            batches = []
            for batch in self._batches(file, request):
                if (most := most - len(batch)) < 0:
                    return None
                batches.append(batch)
            return pa.Table.from_batches(batches) if any(map(len, batches)) else None

        def cut(file: File, start: int) -> Iterator[Piece[Chunk]]:
            row = 0
            sized = ((batch, len(batch)) for batch in self._batches(file, request))
            for bundle in bundles(sized, request.chunk_rows, 256):
                table = pa.Table.from_batches(bundle)
                yield from Frame.of(table, file.name).cut(request, start + row, row)
                row += len(table)

        pieces = partial(self._pieces, request, list, decode, cut)
        return Source(lambda: [join(pieces(), request.chunk_rows)])
