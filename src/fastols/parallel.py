"""Working through a source on several threads, with the results in order.

Threads start with each call and end with it: a pool that outlived the call would hang in a forked
child.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable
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
    pool: _Pool[T, U] | None = None
    bar = Progress(source.rows, progress)
    try:
        for run in source.runs():
            # Starting threads takes longer than a lone small piece does.
            lone = isinstance(run, list) and len(run) < 2
            count = 1 if lone else threads or default_threads()
            if count == 1:
                for piece in run:
                    consume(work(piece.load()))
                    bar.advance(piece.rows)
            else:
                pool = pool or _Pool(count, work, consume, bar)
                pool.finish(run)
    finally:
        if pool:
            pool.close()
        bar.close()


class _Task(Generic[U]):
    """A piece's work, and then its result or its error."""

    result: U
    error: BaseException | None = None

    def __init__(self, work: Callable[[], U], rows: int) -> None:
        self.work: Callable[[], U] | None = work
        self.rows, self.unfinished = rows, threading.Lock()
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

    def __init__(
        self,
        threads: int,
        work: Callable[[Iterable[T]], U],
        consume: Callable[[U], object],
        bar: Progress,
    ) -> None:
        self.threads, self.work, self.consume, self.bar = threads, work, consume, bar
        self.helpers: list[threading.Thread] = []
        self.stopped = False
        self.unclaimed: SimpleQueue[_Task[U] | None] = SimpleQueue()
        self.pending: deque[_Task[U]] = deque()

    def finish(self, run: Iterable[Piece[T]]) -> None:
        for piece in run:
            self.pending.append(task := _Task(partial(self.do, piece), piece.rows))
            self.unclaimed.put(task)
            if len(self.helpers) + 1 < min(self.threads, len(self.pending)):
                helper = threading.Thread(target=self.help, name="fastols", daemon=True)
                helper.start()
                self.helpers.append(helper)
            # Enough in flight that no thread waits, and few enough to bound the memory.
            while len(self.pending) > 2 * self.threads or (self.pending and self.pending[0].done):
                self.advance()
        while self.pending:
            self.advance()

    def advance(self) -> None:
        """Hand on the oldest result, or else do a piece, or else wait."""
        oldest = self.pending[0]
        if not oldest.done:
            with suppress(Empty):
                if task := self.unclaimed.get_nowait():
                    task.run(deferred=Exception)  # errors come in order, but Ctrl-C at once
                    return
        with oldest.unfinished:
            self.pending.popleft()
        if oldest.error is not None:
            raise oldest.error
        self.consume(oldest.result)
        self.bar.advance(oldest.rows)

    def help(self) -> None:
        _worker.pool = self
        while (task := self.unclaimed.get()) and not self.stopped:
            task.run(deferred=BaseException)

    def do(self, piece: Piece[T]) -> U:
        def items() -> Iterable[T]:
            for item in piece.load():
                checkpoint()
                yield item

        return self.work(items())

    def close(self) -> None:
        self.stopped = True
        for _ in range(self.threads):
            self.unclaimed.put(None)
        for helper in self.helpers:
            helper.join()
