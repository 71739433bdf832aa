"""Working through a source on several threads, with the results in order.

Threads start with each call and end with it: a pool that outlived the call would hang in a forked
child.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

from fastols.machine import default_threads
from fastols.progress import Progress

T = TypeVar("T")
U = TypeVar("U")

_worker = threading.local()


@dataclass(slots=True)
class Piece(Generic[T]):
    """A bounded share of the input. `load` runs on any thread, and yields its items in order."""

    load: Callable[[], Iterable[T]]
    rows: int


@dataclass(slots=True)
class Source(Generic[T]):
    """Input, cut into pieces in a way that does not depend on the number of threads.

    The pieces come in runs, which are drawn in the calling thread. A run is finished before the
    next is drawn, so a user's generator may refill its buffers.
    """

    runs: Callable[[], Iterable[Iterable[Piece[T]]]]
    rows: int | Callable[[], int] | None = None  # a function is called only if a bar is shown
    once: bool = False

    def map(self, convert: Callable[[T], U]) -> "Source[U]":
        def wrap(piece: Piece[T]) -> Piece[U]:
            return Piece(lambda: map(convert, piece.load()), piece.rows)

        def runs() -> Iterable[Iterable[Piece[U]]]:
            for run in self.runs():
                yield [wrap(piece) for piece in run] if isinstance(run, list) else map(wrap, run)

        return Source(runs, self.rows, self.once)


def checkpoint() -> None:
    """Called by long native loops. Running any Python at all lets the main thread see Ctrl-C."""
    if (pool := getattr(_worker, "pool", None)) and pool.stopped:
        raise CancelledError


def stream(
    source: Source[T],
    work: Callable[[Iterable[T]], U],
    consume: Callable[[U], object],
    threads: int | None = None,
    progress: bool | None = False,
) -> None:
    """Apply `work` to each piece's items, and hand the results to `consume` in order."""

    def do(piece: Piece[T]) -> tuple[U, int]:
        return work(map(_checked, piece.load())), piece.rows

    pool: _Pool[Piece[T], tuple[U, int]] | None = None
    bar = Progress(source.rows, progress)
    try:
        for run in source.runs():
            if (count := _threads_for(run, threads)) == 1:
                for piece in run:
                    consume(work(piece.load()))
                    bar.advance(piece.rows)
            else:
                pool = pool or _Pool(count, do)
                for result, rows in pool.map(run):
                    consume(result)
                    bar.advance(rows)
                    del result  # which may be large, before waiting for the next
    finally:
        if pool:
            pool.close()
        bar.close()


def ahead(work: Callable[[T], U], items: Iterable[T], threads: int | None) -> Iterator[U]:
    """`map`, on threads unless there is a list of one, with a bounded number of items in hand."""
    if (count := _threads_for(items, threads)) == 1:
        yield from map(work, items)
        return
    pool = _Pool(count, work)
    # A traceback may keep this generator until Python ends, when it is too late to join a thread.
    close = weakref.finalize(pool, pool.close)
    try:
        yield from pool.map(items)
    finally:
        close()


def _threads_for(items: Iterable[object], threads: int | None) -> int:
    """Starting threads takes longer than a lone small item does."""
    return 1 if isinstance(items, list) and len(items) < 2 else threads or default_threads()


def _checked(item: T) -> T:
    checkpoint()
    return item


class _Task(Generic[U]):
    """A piece's work, and then its result or its error."""

    result: U
    error: BaseException | None = None

    def __init__(self, work: Callable[[], U]) -> None:
        self.work: Callable[[], U] | None = work
        self.unfinished = threading.Lock()
        self.unfinished.acquire()

    @property
    def done(self) -> bool:
        return not self.unfinished.locked()

    def run(self, deferred: type[BaseException]) -> None:
        work, self.work = self.work, None  # so that the piece's memory goes when it is done
        try:
            assert work is not None
            self.result = work()
        except deferred as error:
            self.error = error
        self.unfinished.release()


class _Pool(Generic[T, U]):
    """The calling thread is one of the workers: waking a thread costs as much as a small piece."""

    def __init__(self, threads: int, work: Callable[[T], U]) -> None:
        self.threads, self.work = threads, work
        self.helpers: list[threading.Thread] = []
        self.stopped = False
        self.unclaimed: SimpleQueue[_Task[U] | None] = SimpleQueue()
        self.pending: deque[_Task[U]] = deque()

    def map(self, items: Iterable[T]) -> Iterator[U]:
        for item in items:
            self.pending.append(task := _Task(partial(self.work, item)))
            self.unclaimed.put(task)
            if len(self.helpers) + 1 < min(self.threads, len(self.pending)):
                helper = threading.Thread(target=self.help, name="fastols", daemon=True)
                helper.start()
                self.helpers.append(helper)
            # Enough in flight that no thread waits, and few enough to bound the memory.
            while len(self.pending) > 2 * self.threads or (self.pending and self.pending[0].done):
                yield self.oldest()
        while self.pending:
            yield self.oldest()

    def oldest(self) -> U:
        """Its result. Until that is done, do other pieces, or else wait."""
        oldest = self.pending[0]
        with suppress(Empty):
            while not oldest.done and (task := self.unclaimed.get_nowait()):
                task.run(deferred=Exception)  # errors come in order, but Ctrl-C at once
        with oldest.unfinished:
            self.pending.popleft()
        if oldest.error is not None:
            raise oldest.error
        return oldest.result

    def help(self) -> None:
        _worker.pool = self
        while (task := self.unclaimed.get()) and not self.stopped:
            task.run(deferred=BaseException)

    def close(self) -> None:
        self.stopped = True
        for _ in range(self.threads):
            self.unclaimed.put(None)
        for helper in self.helpers:
            helper.join()
