"""What runs on a worker, whatever the engine.

Sums pass between tasks as pickles. Merging changes its left operand, and an engine may give one
result to a task twice; bytes cannot be changed.
"""

import pickle
from collections.abc import Callable, Iterable
from typing import Any

from fastols.errors import FastOLSError
from fastols.state.total import Total


def title(number: int) -> str:
    return f"partition {number}"


def nominal_start(number: int) -> int:
    """Stands for the rows before a partition where only another pass could count them."""
    return number << 40


def run(number: int, reduce: Callable[[], Any]) -> bytes:
    try:
        return pickle.dumps(reduce(), pickle.HIGHEST_PROTOCOL)
    except FastOLSError as error:
        if title(number) not in str(error):
            error.args = (f"{title(number)}: {error}",)
        raise


def total(sums: Iterable[bytes]) -> Any:
    """The merger of some sums in their order, or None if no partition had a batch."""
    result: Total[Any] = Total()
    for pickled in sums:
        result.add(pickle.loads(pickled))
    return result.value


def merge(*sums: bytes) -> bytes:
    return pickle.dumps(total(sums), pickle.HIGHEST_PROTOCOL)
