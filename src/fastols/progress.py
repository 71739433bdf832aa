"""A progress bar on stderr, which costs nothing until it is shown."""

import sys
import time
from collections.abc import Callable
from typing import Any

PATIENCE = 1.0  # seconds


class Progress:
    """Shown if `show` is true or, if it is None, for long work that someone is watching."""

    def __init__(self, total: int | Callable[[], int] | None, show: bool | None) -> None:
        self.total, self.show, self.done = total, show, 0
        self.started = time.monotonic()
        self.bar: Any = None

    def advance(self, rows: int) -> None:
        self.done += rows
        if self.show is None and time.monotonic() - self.started > PATIENCE:
            self.show = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        if self.bar is not None:
            self.bar.update(rows)
        elif self.show:
            from tqdm import tqdm

            total = self.total() if callable(self.total) else self.total
            self.bar = tqdm(
                total=total, initial=self.done, unit=" rows", unit_scale=True, leave=False
            )

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
