"""How a CSV file is laid out: what the user says, and the rest from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from importlib.util import find_spec, module_from_spec
from itertools import islice, repeat
from typing import Any, NamedTuple, Self

import pyarrow as pa

from fastols.errors import DataError, OptionError, suggestion
from fastols.sources.tables.columns import from_strings
from fastols.sources.tables.spelling import ABSENT, ABSENT_NUMBER, spells_number

_DELIMITERS = "\t;|,"  # on a tie, the one that is rarer inside a cell
_ROWS = 200  # to judge by
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_PLAIN = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 could be either
_FRACTION = re.compile(r"\0\s*([-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?)\s*(?=\0)")  # between NULs


@dataclass(frozen=True)
class Options:
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    skip: int | None = None
    footer: int | None = None
    na_values: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        known = [field.name for field in fields(cls)]
        options = {name: value for name, value in given.items() if value is not None}
        for name, value in options.items():
            if name not in known:
                raise OptionError(f"csv has no option {name!r}; {suggestion(str(name), known)}")
            if name in ("na_values", "text"):
                many = isinstance(value, list | tuple | set | frozenset)
                options[name] = tuple(str(item).strip() for item in (value if many else [value]))
                valid, wanted = not isinstance(value, Mapping), "a list"
            elif name in ("skip", "footer"):
                valid, wanted = isinstance(value, int) and value >= 0, "a number of lines"
            elif name == "encoding":
                valid, wanted = _is_encoding(value), "a name such as 'cp1252' or 'utf-16'"
            elif name == "decimal":
                valid, wanted = value in (".", ","), "'.' or ','"
            else:
                options[name] = value = "\t" if value in ("\\t", "tab") else value
                pattern = r'(?![\w"\r\n])[\x01-\x7f]' if name == "delimiter" else r"[^\d+-]"
                valid = isinstance(value, str) and bool(re.fullmatch(pattern, value))
                wanted = "one character, such as ';'" if name == "delimiter" else "one character"
            if not valid:
                raise OptionError(f"the csv option {name} must be {wanted}, not {value!r}")
        if thousands := options.get("thousands"):
            options.setdefault("decimal", {".": ",", ",": "."}.get(thousands))
            if thousands == options["decimal"]:
                raise OptionError(f"the csv options thousands and decimal are both {thousands!r}")
        return cls(**options)


def _is_encoding(name: Any) -> bool:
    with suppress(LookupError, TypeError):
        return bool("a".encode(name))
    return False


def _own_parser() -> Any:
    """A copy of Python's parser, whose limit on a cell can be lifted for nobody else."""
    spec = find_spec("_csv")
    assert spec and spec.loader
    spec.loader.exec_module(parser := module_from_spec(spec))
    parser.field_size_limit(2**31 - 1)
    return parser


_PARSER = _own_parser()


class Row(NamedTuple):
    line: int  # on which it starts, from 0
    stop: int  # the line after its last
    cells: list[str]


def rows(
    text: str, delimiter: str, strict: bool = False, width: int | None = None
) -> Iterator[Row]:
    """The rows with content or with `width` cells. Python's parser is slow, but counts lines."""
    lines = io.StringIO(text, newline="")
    reader = _PARSER.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 0
    try:
        for cells in reader:
            if len(cells) == width or "".join(cells).strip(" \t\xa0"):
                yield Row(line, reader.line_num, cells)
            line = reader.line_num
    except _PARSER.Error as error:
        if strict:
            raise csv.Error(line, str(error)) from None


@dataclass(frozen=True)
class Dialect:
    options: Options
    delimiter: str
    decimal: str
    names: list[str]  # one for each cell of a row; empty where the header has none
    header: Row
    quoted: bool  # whether text is in quotes, as R writes it, so that a bare NA is no label
    numeric: list[int]  # the columns whose first cell is plainly a number
    sample: str  # that it was found from

    @property
    def layout(self) -> tuple[object, ...]:
        """What must agree for the rows of two files to be parsed as one."""
        return self.delimiter, self.decimal, self.names, self.quoted

    def explain(self, error: DataError) -> DataError:
        """Say how the header was found, if that may be why a column was not."""
        if "did you mean" in str(error):
            return error
        return DataError(
            f"{error}. Line {self.header.line + 1} was taken for the header, and "
            f"{self.delimiter!r} for the delimiter; the csv options skip and delimiter set them."
        )

    @cached_property
    def absent_labels(self) -> pa.Array:
        return from_strings([*_cases(ABSENT), *self.options.na_values])

    @cached_property
    def absent_numbers(self) -> pa.Array:
        return from_strings([*_cases(ABSENT_NUMBER), *self.options.na_values])

    @cached_property
    def sentinels(self) -> list[float]:
        """Numbers such as -999 that the user has said are missing."""
        values = (v.replace(self.decimal, ".") for v in self.options.na_values)
        return [float(v) for v in values if re.fullmatch(r"[-+]?\d+\.?\d*([eE][-+]?\d+)?", v)]


def _cases(words: tuple[str, ...]) -> set[str]:
    return {form for word in words for form in (word, word.lower(), word.upper())}


def sniff(text: str, options: Options, source: str) -> Dialect | None:
    """The dialect of a file that starts with `text`, or None if it is empty."""
    if text[:1000].count("\0") > 2:
        raise DataError(
            f"{source} is not {options.encoding} text. If it is a CSV file, set the csv option "
            "encoding, such as 'utf-16'."
        )
    choices = options.delimiter or [d for d in _DELIMITERS if d in text] or ","
    sample = _plain_start(text) if list(choices) == [","] and not options.skip else None
    samples = {
        d: sample
        or list(islice((r for r in rows(text, d) if r.line >= (options.skip or 0)), _ROWS))
        for d in choices
    }
    delimiter = max(samples, key=lambda d: _agreement(samples[d]))
    if not (sample := samples[delimiter]):
        return None
    at = 0 if options.skip is not None else _find_header(sample)
    header, body = sample[at], sample[at + 1 :]
    names = [name.strip() for name in header.cells]
    if "\ufffd" in "".join(names):
        raise encoding_error(source, header.line + 1, options)
    # The header and the rows may differ in whether they end with a delimiter.
    width = _width(body) if body else len(names)
    if not any("".join(row.cells[min(width, len(names)) :]).strip() for row in (header, *body)):
        names = (names + [""] * width)[:width]
    lines = [line[0] for line in islice(_LINE.finditer(text), header.line, header.stop + 20)]
    quoted = bool(lines) and lines[0].startswith('"') and '"' in "".join(lines[1:])
    decimal = options.decimal or _find_decimal(body, delimiter)
    first = body[0].cells[: len(names)] if body and not options.na_values else []
    numeric = [
        j for j, cell in enumerate(first) if _PLAIN.fullmatch(cell) and not options.thousands
    ]
    return Dialect(options, delimiter, decimal, names, header, quoted, numeric, text)


def _plain_start(text: str) -> list[Row] | None:
    """A full header and a row, if the next rows have its commas and no quotes, so tell no more."""
    header, *body = text.split("\n", _ROWS)[:-1] or [""]
    start = list(rows("\n".join([header, *body[:1]]), ","))
    if len(start) != 2 or not all(map(str.strip, start[0].cells)) or '"' in "".join(body):
        return None
    return start if set(map(str.count, body, repeat(","))) == {len(start[0].cells) - 1} else None


def encoding_error(source: str, line: int, options: Options) -> DataError:
    return DataError(
        f"line {line} of {source} is not {options.encoding} text. Set the csv option encoding, "
        "such as 'cp1252' or 'utf-16'."
    )


def _width(sample: list[Row]) -> int:
    """The commonest number of cells, among rows that have several."""
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    return widths.most_common(1)[0][0] if widths else 1


def _agreement(sample: list[Row]) -> int:
    width = _width(sample)
    return sum(len(row.cells) == width for row in sample) if width > 1 else 0


def _find_header(sample: list[Row]) -> int:
    """The first row to be as full as any, or as wordy, up to the first that is plainly data."""
    width = _width(sample)
    if len(first := sample[0].cells) >= width and all(map(str.strip, first[1:width])):
        return 0
    filled, words = [], []
    for row in sample:
        cells = [cell.strip() for cell in row.cells]
        numbers = sum(bool(_PLAIN.fullmatch(cell)) for cell in cells)
        filled.append(sum(map(bool, cells[1:width])))  # pandas leaves the first name out
        words.append(sum(c not in ABSENT_NUMBER and not spells_number(c) for c in cells[:width]))
        if numbers >= 2 or (numbers and numbers == len(cells)):
            break
    fullest, wordiest = max(filled), max(*words, 2)
    return next(j for j, n in enumerate(filled) if n == fullest or words[j] == wordiest)


def _find_decimal(body: list[Row], delimiter: str) -> str:
    """The mark that the cells prove. In doubt, one that makes a doubtful cell an error."""
    cells = "\0".join(["", *("\0".join(row.cells) for row in body), ""])
    if delimiter != ";" and "," not in cells:
        return "."
    sure: Counter[str] = Counter()
    doubtful: Counter[str] = Counter()
    for number, mark in _FRACTION.findall(cells):
        (doubtful if _GROUPED.fullmatch(number) else sure)[mark] += 1
    if sure:
        # Between commas, "1,2" is more likely a list than the other numbers are wrong.
        return "," if sure[","] > sure["."] and not (delimiter == "," and sure["."]) else "."
    return "," if delimiter == ";" and doubtful["."] and not doubtful[","] else "."
