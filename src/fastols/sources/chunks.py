"""Joining the small chunks of a stream, so that each row can still be traced to its own."""

from collections.abc import Iterable, Iterator
from typing import Any

from fastols.batch import Joined, Place
from fastols.kernel.backlog import Backlog


def within(whole: Place, start: int, first: int) -> Place:
    """The place of a chunk's rows from `first` on, which are row `start` of the input."""
    place = whole._replace(start=start, first=first)
    if isinstance(whole, Joined):
        vars(place).update(vars(whole))
    return place


def joined(chunks: Iterable[Any]) -> Iterator[tuple[Any, Place]]:
    """Each chunk and its place, with runs of small and alike tuples of arrays as one.

    They are copied as they come, since their source may refill them. What is yielded is refilled
    too, once the next item is drawn.
    """
    backlog: Backlog | None = None
    starts: list[int] = []
    number = -1
    for number, chunk in enumerate(chunks):
        if backlog and starts:
            start = backlog.rows
            if backlog.add(chunk):
                starts.append(start)
                continue
            yield backlog.joined(), Joined.chunks(number - len(starts), starts)
            backlog = backlog.emptied()
        if (backlog and backlog.add(chunk)) or (
            (backlog := Backlog.like(chunk, drop=True, frequency=False)) and backlog.add(chunk)
        ):
            starts = [0]
        else:
            starts = []
            yield chunk, Place(source=f"chunk {number}")
    if backlog and starts:
        yield backlog.joined(), Joined.chunks(number + 1 - len(starts), starts)
