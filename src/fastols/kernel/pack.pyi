from collections.abc import Sequence

from fastols.batch import Block

NATIVE: frozenset[object]

class Rows:
    count: int
    width: int
    def __init__(self, blocks: Sequence[Block], weights: Block | None = None) -> None: ...
