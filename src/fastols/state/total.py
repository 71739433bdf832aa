"""Adding up what the batches of a source give, in an order that threads do not change."""

from collections.abc import Callable, Iterable
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from fastols.batch import Batch
from fastols.parallel import Source, stream

# glibc keeps spare heap up to twice the largest block yet freed (see mallopt(3)). With too little,
# each batch's arrays go back to the system and come again as fresh pages. So free one, untouched.
np.empty(2**24, np.uint8)


class Mergeable(Protocol):
    def merge(self, other: Self) -> None: ...


class Settling:
    """A sum that may hold some of its rows loose, as they lie in their batch, until it settles."""

    @property
    def settled(self) -> bool:
        raise NotImplementedError

    def settle(self, threads: int | None = 1) -> None:
        raise NotImplementedError


Sum = TypeVar("Sum", bound=Mergeable)


class Total(Generic[Sum]):
    """A running sum. It takes over what it is given, which must not be used again."""

    def __init__(self, threads: int | None = 1) -> None:
        self.value: Sum | None = None
        self.threads = threads

    def add(self, *values: Sum | None) -> None:
        for value in values:
            if self.value is None:
                self.value = value
            elif value is not None:
                self.value.merge(value)
            if isinstance(self.value, Settling):
                self.value.settle(self.threads)


def reduce_source(
    source: Source[Batch],
    reduce: Callable[[Batch], Sum],
    threads: int | None,
    progress: bool | None,
) -> Sum | None:
    """The sum over the batches, always in the same order, or None if there is no batch."""

    def work(batches: Iterable[Batch]) -> list[Sum]:
        sums: list[Sum] = []
        for value in map(reduce, batches):
            if sums and (not isinstance(value, Settling) or value.settled):
                sums[-1].merge(value)
            else:
                sums.append(value)
        return sums

    total: Total[Sum] = Total(threads)
    stream(source, work, lambda sums: total.add(*sums), threads, progress)
    return total.value
