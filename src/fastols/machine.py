"""What this process may use of the machine: cores and memory."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from numbers import Integral
from pathlib import Path

import threadpoolctl

from fastols.errors import LimitError, OptionError

VERSION = "0.3.0"


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets `threadpoolctl.threadpool_limits` set the default number of threads."""

    user_api = internal_api = "fastols"
    filename_prefixes = ("isa.",)
    check_symbols = ("fastols_tiles",)
    limit: int | None = None

    def get_num_threads(self) -> int:
        return default_threads()

    def set_num_threads(self, num_threads: int) -> None:
        # Leaving a `with` block sets the old number again, which must not then be pinned.
        _Controller.limit = None if num_threads == _allowed_threads() else max(1, num_threads)

    def get_version(self) -> str:
        return VERSION


threadpoolctl.register(_Controller)


_limiting_blas = threading.Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its others would change bits, and then spin on our cores.

    The limit may hold for the whole process, and only the thread that set it can lift it. So a fit
    that overlaps another leaves it to the first.
    """
    with ExitStack() as stack:
        if _limiting_blas.acquire(blocking=False):
            stack.callback(_limiting_blas.release)
            stack.enter_context(_blas().limit(limits=1))
        yield


@cache
def _blas() -> threadpoolctl.ThreadpoolController:
    """Finding the libraries takes as long as a small fit. NumPy's and SciPy's are loaded."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def default_threads() -> int:
    return _Controller.limit or _allowed_threads()


def check_threads(threads: object) -> None:
    if threads is not None and not (isinstance(threads, (int, Integral)) and int(threads) > 0):
        raise OptionError(f"threads must be a whole number of at least 1, not {threads!r}")


def _allowed_threads() -> int:
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if setting.isdecimal() and int(setting):
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _container("cpu.max") or _container("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(cores or 1, math.ceil(quota[0] / quota[1])) if quota else cores or 1


@cache
def memory() -> int:
    """Bytes of memory in the machine, or in its container."""
    import psutil

    limit = _container("memory.max") or _container("memory/memory.limit_in_bytes")
    return min([int(psutil.virtual_memory().total), *limit])


def require_memory(size: float, what: str, advice: str) -> None:
    """Refuse, before allocating, a job that cannot fit."""
    if size > 1e8 and size > memory():
        raise LimitError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory() / 1e9:,.1f} GB. {advice}"
        )


@cache
def _container(*files: str) -> list[int]:
    """The numbers in some files of the control group; none if it sets no limit."""
    try:
        words = [
            word for file in files for word in Path("/sys/fs/cgroup", file).read_text().split()
        ]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdecimal() for word in words) else []
