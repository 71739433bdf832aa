"""Some rows of a model's columns, as they lie in memory: what every source yields."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastols.model import Model

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Index: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Sparse:
    """All of a batch's regressors, as compressed rows. A row's columns may repeat, in any order."""

    data: Floats
    indices: Codes
    starts: Index  # from 0 to len(data)
    width: int
    coarse: bool  # whether the values were float32

    @property
    def rows(self) -> int:
        return len(self.starts) - 1


# One or more columns of numbers, or one with an Arrow validity bitmap and its first row's bit.
# Only a batch's first block may be sparse, and state/sparse.py has the passes that accept it.
Block: TypeAlias = Array | tuple[Array, NDArray[np.uint8], int] | Sparse


class Coded(NamedTuple):
    """A column of labels: row i holds labels[codes[i]], or nothing where the code is -1."""

    codes: Codes
    labels: Array  # distinct; str objects, int64, float64, bool or datetime64
    order: tuple[Any, ...] | None = None  # declared by the user, unless it is the sorted one


class Place(NamedTuple):
    """Where some rows came from."""

    start: int = 0  # the rows before them in the whole input
    source: str = ""  # the file or chunk
    first: int = 0  # what messages call the first row
    unit: str = "row"

    def describe(self, row: int) -> str:
        return f"{self.unit} {self.first + row}{self.source and ' of '}{self.source}"


class Joined(Place):
    """The place of rows from several files or chunks. `first` counts from the first of them."""

    starts: Sequence[int]  # of each part
    part: Callable[[int], Place]  # on demand, as a place costs more than a chunk of ten rows does

    @classmethod
    def of(cls, parts: Sequence[tuple[Place, int]], start: int = 0) -> "Joined":
        """From the place and the rows of each part."""
        places, rows = zip(*parts, strict=True)
        return cls._with([0, *accumulate(rows[:-1])], places.__getitem__, start)

    @classmethod
    def chunks(cls, number: int, starts: Sequence[int], start: int = 0) -> "Joined":
        """For the chunks of a stream, from that number on."""
        return cls._with(starts, lambda k: Place(source=f"chunk {number + k}"), start)

    @classmethod
    def _with(cls, starts: Sequence[int], part: Callable[[int], Place], start: int) -> "Joined":
        place = cls(start, part(0).source)
        place.starts, place.part = starts, part
        return place

    def describe(self, row: int) -> str:
        k = bisect_right(self.starts, row := self.first + row) - 1
        return self.part(k).describe(row - self.starts[k])


def parts_of(place: Place, rows: int) -> list[tuple[Place, int]]:
    """The place and the rows of each file or chunk, among rows that have not been cut since."""
    if not isinstance(place, Joined):
        return [(place, rows)]
    return [(place.part(k), b - a) for k, (a, b) in enumerate(pairwise([*place.starts, rows]))]


@dataclass(slots=True)
class Batch:
    model: Model
    rows: int
    blocks: list[Block]  # `model.columns` side by side; without the targets when predicting
    weights: Block | None = None
    keys: dict[str, Coded] = field(default_factory=dict)  # factors and groups
    place: Place = Place()  # noqa: RUF009
    inputs: Sequence[Block | Coded] | None = None  # `model.inputs`, unless they are the above
    kept: Sequence[Any] = ()  # Arrow arrays that pass through to a file of predictions

    def coarse(self) -> frozenset[int]:
        """The columns, counted from 1, that were rounded to float32."""
        found: list[int] = []
        start = 1
        for block in self.blocks:
            values = block[0] if isinstance(block, tuple) else block
            if isinstance(values, Sparse):
                width, coarse = values.width, values.coarse
            else:
                width = values.shape[1] if values.ndim == 2 else 1
                coarse = values.dtype.char == "f"
            if coarse:
                found += range(start, start + width)
            start += width
        return frozenset(found)
