"""Adding up what the batches of a source give, in an order that threads do not change."""

from collections.abc import Callable, Iterable
from typing import Generic, Protocol, Self, TypeVar

from fastols.batch import Batch
from fastols.parallel import Source, stream


class Mergeable(Protocol):
    """It may also have `loose` rows, as a State does, and then `settle` takes them in."""

    def merge(self, other: Self) -> None: ...


Sum = TypeVar("Sum", bound=Mergeable)


class Total(Generic[Sum]):
    """A running sum. It takes over what it is given, which must not be used again."""

    value: Sum | None = None

    def add(self, *values: Sum | None) -> None:
        for value in values:
            if self.value is None:
                self.value = value
                if getattr(value, "loose", False):
                    value.settle()  # type: ignore[union-attr]
            elif value is not None:
                self.value.merge(value)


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
            if sums and not getattr(value, "loose", False):
                sums[-1].merge(value)
            else:
                sums.append(value)
        return sums

    total: Total[Sum] = Total()
    stream(source, work, lambda sums: total.add(*sums), threads, progress)
    return total.value
