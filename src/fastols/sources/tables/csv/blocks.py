"""Cutting a CSV file into blocks of whole rows, and a block into cells."""

import codecs
import csv
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastols.batch import Place
from fastols.errors import DataError, counted
from fastols.kernel.text import count_byte
from fastols.sources.tables.columns import from_strings, whole
from fastols.sources.tables.csv.dialect import Dialect, Options, Row, encoding_error, rows, sniff
from fastols.sources.tables.csv.footer import refuse_totals
from fastols.sources.tables.files import COMPRESSION, File

_FIRST, _BLOCK = 2**18, 2**22  # bytes; the first block is also the sample
_LONGEST, _ROW = 2**26, 2**20  # a line, and a row of several lines
_QUOTE, _LF, _CR = b'"\n\r'
_LINE_END = re.compile(rb"\r\n?|\n|\Z")
_ABSENT = ["", "NA", "N/A", "NULL", "null", "\\N"]  # any other spelling takes a second parse


def read_blocks(
    file: File, options: Options, skip_empty: bool, known: Dialect | None
) -> Iterator["Block"]:
    """The rows after the header. A file with a header has at least one block."""
    parts = _without_footer(_cut(file, options), options, file.name)
    first = next(parts, bytearray()).removeprefix(codecs.BOM_UTF8)
    while _count(first) < (options.skip or 0) + 3 and (more := next(parts, None)):
        first += more
    text = first.decode(errors="replace")
    if dialect := known if known and known.sample == text else sniff(text, options, file.name):
        line = dialect.header.stop
        del first[: max(end.end() for end in islice(_LINE_END.finditer(first), line))]
        for data in chain([first], parts):
            yield (block := Block(data, line + 1, _count(data), dialect, file.name, skip_empty))
            line += block.lines


def _without_footer(parts: Iterator[bytearray], options: Options, name: str) -> Iterator[bytearray]:
    last = next(parts, bytearray())
    for data in parts:
        if len(data) < _FIRST:  # so that the last part has all of the footer
            last += data
        else:
            yield last
            last = data
    if last[-3:].rstrip().endswith(b"\x1a"):  # as DOS ends a file
        last = last.rstrip(b"\r\n\x1a")
    start = max(len(last) - _FIRST // 2, 0)
    tail = last[start:].rstrip(b"\r\n\t ,;|")
    if options.footer:
        lines = tail.splitlines(keepends=True)
        del last[start + sum(map(len, lines[: -options.footer])) :]
    elif options.footer is None:
        refuse_totals(tail, name)
    yield last


def _cut(file: File, options: Options) -> Iterator[bytearray]:
    """UTF-8, in parts that end where a row does."""
    with file.open() as stored, ExitStack() as stack:
        try:
            stream = stack.enter_context(_decompress(stored, file.suffixes[1]))
            if codecs.lookup(options.encoding).name not in ("utf-8", "utf-8-sig"):
                stream = pa.transcoding_input_stream(stream, options.encoding, "utf-8")
            expected = stored.size() * (1 if stream is stored else 8)
            rest, size = bytearray(), min(_FIRST, expected + 1)
            while len(rest) < _LONGEST:
                data = bytearray(len(rest) + size)
                data[: len(rest)] = rest
                count = 0
                while count < size and (
                    got := stream.readinto(memoryview(data)[len(rest) + count :])
                ):
                    count += got
                del data[len(rest) + count :]
                if count < size:
                    yield from [data] if data else []
                    return
                end = _last_row_end(data)
                rest, size = data[end:], _BLOCK
                if end:
                    del data[end:]
                    yield data
            raise DataError(
                f"{file.name} has a line of over {_LONGEST >> 20} MB. Is it a CSV file?"
            )
        except UnicodeError as error:
            raise DataError(f"{file.name} is not {options.encoding} text: {error}") from None
        except (lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            raise OSError(str(error)) from error


def _decompress(stored: pa.NativeFile, suffix: str) -> Any:
    if suffix == "xz":
        return pa.PythonFile(lzma.LZMAFile(stored), "r")
    if suffix == "zip":
        archive = zipfile.ZipFile(stored)
        members = [n for n in archive.namelist() if not re.match(r"(.*/)?[._]|.*/$", n)]
        if len(members) != 1:
            raise DataError(f"a zip archive must hold one CSV file, not {len(members)}: unpack it")
        return pa.PythonFile(archive.open(members[0]), "r")
    return pa.CompressedInputStream(stored, COMPRESSION[suffix]) if suffix else stored


def _newline(data: bytearray) -> int:
    return _LF if _LF in data else _CR


def _count(data: bytearray) -> int:
    """Of line ends."""
    return count_byte(data, _newline(data))


def _last_row_end(data: bytearray) -> int:
    """Past the last line end outside quotes; or the last of all, if a stray quote hides that."""
    newline = _newline(data)
    end = data.rfind(newline) + 1
    if _QUOTE in data and (count_byte(data, _QUOTE) - data.count(_QUOTE, end)) % 2:
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == newline)
        outside = ends[np.searchsorted(np.flatnonzero(codes == _QUOTE), ends) % 2 == 0]
        if len(outside) and end - outside[-1] < _ROW:
            return int(outside[-1]) + 1
    return end


@dataclass(frozen=True)
class Block:
    data: bytearray
    line: int  # of the first byte, counted from 1
    lines: int
    dialect: Dialect
    source: str
    skip_empty: bool
    parsed: dict[int, pa.Array] = field(default_factory=dict)  # by `survey`

    def place(self) -> Place:
        place = _Lines(0, self.source, self.line, "line")
        place.block = self
        return place

    def survey(self) -> dict[int, pa.Array]:
        """Parse all the columns and keep them; or none, as a fault may be in an unused one.

        Those that start with a number are tried as numbers, which spares most files a second parse.
        """
        types = dict.fromkeys(range(len(self.dialect.names)), pa.string())
        types |= dict.fromkeys(self.dialect.numeric, pa.float64())
        with suppress(DataError):
            self.parsed.update(self.cells(types)[0])
        return self.parsed

    def cells(self, types: Mapping[int, pa.DataType]) -> tuple[dict[int, pa.Array], int]:
        """Some columns by position, and the rows. One that is not simply of its type is text."""
        text = dict.fromkeys(types or [0], pa.string())
        plain = not (self.dialect.options.thousands or self.dialect.sentinels)
        for attempt in [types, text] if plain and types and types != text else [text]:
            with suppress(pa.ArrowInvalid):
                table = self._parse(attempt)
                if not self._is_regular(table):
                    break
                return dict(zip(attempt, map(whole, table.columns), strict=True)), len(table)
        found = [row.cells for row in self._checked_rows()]
        return {j: from_strings(cells[j] for cells in found) for j in types}, len(found)

    def _parse(self, types: Mapping[int, pa.DataType]) -> pa.Table:
        dialect, known = self.dialect, self.parsed
        if known and all(known[j].type == kind for j, kind in types.items()):
            return pa.Table.from_arrays([known[j] for j in types], [""] * len(types))
        numbers = pa.float64() in types.values()
        # The parser knows one list of missing values, so it applies to text only when it can.
        exact = dialect.quoted or not numbers
        absent = _ABSENT if numbers and not exact else ["", "NA"] if dialect.quoted else [""]
        return pyarrow.csv.read_csv(
            pa.BufferReader(self.data),
            pyarrow.csv.ReadOptions(
                column_names=[str(j) for j in range(len(dialect.names))],
                use_threads=False,
                block_size=len(self.data) + 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types={str(j): kind for j, kind in types.items()},
                include_columns=[str(j) for j in types],
                null_values=absent,
                strings_can_be_null=exact,
                quoted_strings_can_be_null=not dialect.quoted,
                decimal_point=dialect.decimal,
            ),
        )

    def _is_regular(self, table: pa.Table) -> bool:
        """pyarrow takes ",," for a row, and lets an open quote swallow the rows after it."""
        data, mark = self.data, f"\\x{ord(self.dialect.delimiter):02x}"
        blank = rf'(?:^|[\r\n])[{mark} \t"]+(?:[\r\n]|$)'
        if self.skip_empty and _has_blank(table) and self._matches(blank):
            return False
        if _QUOTE in data and (len(table) != self.lines or count_byte(data, _QUOTE) % 2):
            cell = rf'(?:"(?:[^"]|"")*" *|[^"{mark}\r\n][^{mark}\r\n]*|)'
            return self._matches(rf"^{cell}(?:[{mark}\r\n]{cell})*$")
        return True

    def _matches(self, pattern: str) -> bool:
        offsets = pa.py_buffer(np.array([0, len(self.data)], np.int32))
        whole = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(self.data)])
        return bool(pc.match_substring_regex(whole, pattern)[0].as_py())

    def rows(self, errors: str = "replace") -> Iterator[Row]:
        delimiter = self.dialect.delimiter
        text = self.data.decode(errors=errors)
        if '" ' in text and delimiter != " ":
            text = re.sub(rf'" +(?=[{re.escape(delimiter)}\r\n]|$)', '"', text)
        if self.dialect.quoted and "NA" in text:  # this parser does not say which cells had quotes
            inside = rf"[^{re.escape(delimiter)}\r\n]"
            text = re.sub(rf'("[^"]*")|(?<!{inside})NA(?!{inside})', lambda m: m[1] or "N/A", text)
        width = None if self.skip_empty else len(self.dialect.names)
        return rows(text, delimiter, errors == "strict", width)

    def _checked_rows(self) -> Iterator[Row]:
        """The slow way, for a block with a fault or with what only Python's parser forgives."""
        names = self.dialect.names
        least = max((j + 1 for j, name in enumerate(names) if name), default=0)
        try:
            for row in self.rows("strict"):
                cells = row.cells
                if len(cells) < least or "".join(cells[len(names) :]).strip():
                    cause = (
                        f"Put quotes around a value with {self.dialect.delimiter!r} in it."
                        if len(cells) > least
                        else "Is the file cut short? The csv option footer skips final notes."
                    )
                    raise DataError(
                        f"line {self.line + row.line} of {self.source} has "
                        f"{counted(len(cells), 'cell')}, but the header has {least}: "
                        f"{self.dialect.delimiter.join(cells)[:80]!r}. {cause}"
                    )
                cells += [""] * (len(names) - len(cells))
                yield row
        except UnicodeError as error:
            assert isinstance(error, UnicodeDecodeError)
            line = self.line + _count(self.data[: error.start])
            raise encoding_error(self.source, line, self.dialect.options) from None
        except csv.Error as error:
            line, cause = error.args
            cut = "end of data" in cause and len(self.data) > _ROW
            raise DataError(
                f"line {self.line + line} of {self.source} has a quote that is not closed "
                f'where its cell ends ({cause}). Inside quotes, write a quote as "".'
                + f" A row with line breaks in its cells may have up to {_ROW >> 20} MB."
                * cut
            ) from None


def _has_blank(table: pa.Table) -> bool:
    """Whether some row has nothing in any of these columns."""
    if any(not column.null_count and column.type != pa.string() for column in table.columns):
        return False
    filled = [
        pc.binary_length(pc.utf8_trim(c, " \t")).cast(pa.bool_())
        if c.type == pa.string()
        else c.is_valid()
        for c in table.columns
    ]
    return not pc.all(reduce(pc.or_kleene, filled), skip_nulls=False).as_py()


class _Lines(Place):
    """Finds a row's line only for a message: some lines are blank, and some rows take several."""

    block: Block | None = None

    def describe(self, row: int) -> str:
        found = self.block and next(islice(self.block.rows(), row, None), None)
        return super().describe(found.line if found else row)
