"""Running a few independent jobs at once."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from fastols.parallel import Piece, Source, stream

T = TypeVar("T")


def together(jobs: Sequence[Callable[[], T]], threads: int | None) -> list[T]:
    """Each job's result, in order."""
    if threads == 1 or len(jobs) < 2:
        return [job() for job in jobs]
    results: list[T] = []
    pieces = [Piece[Callable[[], T]](partial(list, [job]), 0) for job in jobs]
    stream(Source(lambda: [pieces]), lambda some: [job() for job in some], results.extend, threads)
    return results
