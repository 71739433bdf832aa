"""From the text of cells to numbers, dates and labels."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastols.errors import DataError
from fastols.sources.tables.columns import from_numpy, without
from fastols.sources.tables.csv.blocks import Block
from fastols.sources.tables.csv.dialect import Dialect
from fastols.sources.tables.spelling import as_factor

Converter: TypeAlias = Callable[[pa.Array, pa.DataType, str, Block], pa.Array]

REMEDY = (
    "Correct the file (dates go as 2024-12-31), set the csv option that fits (decimal, thousands, "
    "or na_values if it means missing)"
)
_TIMES = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
_KINDS = [pa.float64(), pa.bool_(), pa.date32(), *_TIMES]


def present(text: pa.Array, dialect: Dialect) -> pa.Array:
    """Trimmed, with nulls for the spellings of a missing number."""
    return without(_trim(text), dialect.absent_numbers)


def infer(text: pa.Array, dialect: Dialect) -> pa.DataType:
    """The type of cells that have been through `present`."""
    text = text.drop_null() if text.null_count else text
    for kind in _KINDS:
        with suppress(pa.ArrowInvalid):
            _cast(text[:1], kind, dialect)  # failing on every row is slow
            _cast(text, kind, dialect)
            return kind
    return pa.string()


def numbers(text: pa.Array, kind: pa.DataType, name: str, block: Block) -> pa.Array:
    text = present(text, block.dialect)
    cast = partial(_cast, kind=kind, dialect=block.dialect)
    return _convert(text, cast, kind, name, block, f"{REMEDY}, or write {as_factor(name)}")


def labels(text: pa.Array, kind: pa.DataType, name: str, block: Block) -> pa.Array:
    if kind != pa.string():
        cast = partial(_cast_exactly, kind=kind, dialect=block.dialect)
        remedy = f"If its labels are text, list {name!r} in the csv option text"
        return _convert(present(text, block.dialect), cast, kind, name, block, remedy)
    coded = text.dictionary_encode()
    clean = without(_trim(coded.dictionary), block.dialect.absent_labels)
    return coded if clean == coded.dictionary else clean.dictionary_encode().take(coded.indices)


def verbatim(text: pa.Array, kind: pa.DataType, name: str, block: Block) -> pa.Array:
    filled = pc.binary_length(text).cast(pa.bool_())
    return pc.if_else(filled, text, pa.nulls(len(text), kind))


def _trim(text: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(text)
    if pc.starts_with(trimmed, '"').true_count:  # after a space, pyarrow leaves quotes on
        opened = pc.match_substring_regex(text, r'^\s+".*"\s*$')
        bare = pc.replace_substring(pc.utf8_slice_codeunits(trimmed, 1, -1), '""', '"')
        return pc.if_else(opened, pc.utf8_trim_whitespace(bare), trimmed)
    return trimmed


def _plain(text: pa.Array, dialect: Dialect) -> pa.Array:
    """Numbers as Arrow spells them. A misplaced mark stays, so that the cast fails."""
    if mark := dialect.options.thousands:
        mark = r"[\s\x{a0}\x{202f}]" if mark.isspace() else f"\\x{{{ord(mark):x}}}"
        pattern = rf"^[-+]?\d{{1,3}}({mark}\d\d\d?)*{mark}\d\d\d([{dialect.decimal}]\d*)?$"
        grouped = pc.match_substring_regex(text, pattern)
        text = pc.if_else(grouped, pc.replace_substring_regex(text, mark, ""), text)
    if dialect.decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    return pc.replace_substring(text, "\u2212", "-")


def _cast(text: pa.Array, kind: pa.DataType, dialect: Dialect) -> pa.Array:
    if kind != pa.float64():
        return text.cast(kind)
    values = _plain(text, dialect).cast(kind)
    if dialect.sentinels:
        return without(values, from_numpy(np.array(dialect.sentinels)))
    return values


def _cast_exactly(text: pa.Array, kind: pa.DataType, dialect: Dialect) -> pa.Array:
    """Fails where two labels might become one: by leading zeros, or by too many digits."""
    if kind != pa.float64():
        return text.cast(kind)
    coded = text.dictionary_encode()
    plain = _plain(coded.dictionary, dialect)
    if pc.all(pc.match_substring_regex(plain, r"^(0|-?[1-9]\d*)$"), min_count=0).as_py():
        return plain.cast(pa.int64()).take(coded.indices)
    short = r"^[-+]?(0|[1-9]\d{0,14}|(0|[1-9]\d{0,14})?\.\d+)$"
    values = _cast(coded.dictionary, kind, dialect)
    if not pc.all(pc.match_substring_regex(plain, short)).as_py():
        raise pa.ArrowInvalid
    return values.take(coded.indices)


def _convert(
    text: pa.Array,
    cast: Callable[[pa.Array], pa.Array],
    kind: pa.DataType,
    name: str,
    block: Block,
    remedy: str,
) -> pa.Array:
    """Cast, or name the first cell that cannot be."""
    with suppress(pa.ArrowInvalid):
        return cast(text)
    good, bad = 0, len(text)
    while bad - good > 1:
        try:
            cast(text[: (middle := (good + bad) // 2)])
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    what = {pa.float64(): "numbers", pa.bool_(): "true or false"}.get(kind, "dates of one form")
    raise DataError(
        f"{block.place().describe(good)}: {name!r} should hold {what}, but has "
        f"{text[good].as_py()[:80]!r}. {remedy}."
    )
