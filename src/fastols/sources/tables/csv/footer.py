"""Noticing the totals that a spreadsheet has below its rows, which would pass for data."""

import re

from fastols.errors import DataError

# Some words count only in a row's first filled cell, as elsewhere they are likely labels.
_TOTAL = re.compile(
    rb'(?i)^[,;\t|" ]*((?:grand |sub)?totals?(?: [^,;\t|"]*)?|sum|average|mean):?[" ]*[,;\t|]'
    rb'|[,;\t|]"? ?((?:grand )?total):?[" ]*(?:[,;\t|\r\n]|$)'
)
_FILLED = re.compile(rb'[^,;|"\s][^,;\t|]*')
_MOST = 8  # lines of totals, and of notes below them


def refuse_totals(tail: bytearray, name: str) -> None:
    """Judge by a file's last lines. A word that is one of a column's labels comes repeatedly."""
    last = tail[tail.rfind(b"\n") + 1 :].rpartition(b"\r")[2]
    if _is_full(last) and not _total(last):  # as in most files, which spares splitting the rest
        return
    lines = tail.splitlines(keepends=True)
    totals, footer = [], 0
    for back, line in enumerate(reversed(lines[2:][-_MOST:]), 1):
        if total := _total(line):
            totals.append(total)
            footer = back
        elif _is_full(line):
            break
    if totals and len(set(totals).difference(map(_total, lines[1:-footer]))) == len(totals):
        raise DataError(
            f"{name} has a line with {totals[-1][0]!r} at its end, which would count as a row. "
            f"Set the csv option footer to {footer} to leave it out, or to 0 if it is data."
        )


def _is_full(line: bytearray) -> bool:
    return len(_FILLED.findall(line)) > 1


def _total(line: bytearray) -> tuple[str, int] | None:
    """The word that marks a total, and its column."""
    if not (match := _TOTAL.search(line)):
        return None
    before = line[: match.start(group := 1 if match[1] else 2)]
    return match[group].decode(errors="replace"), sum(map(before.count, b",;\t|"))
