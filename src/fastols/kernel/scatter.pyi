from typing import Any

from fastols.batch import Codes, Floats, Index
from fastols.kernel.pack import Rows

def add_rows(table: Any, rows: Rows, index: Index | None, slots: Codes) -> None: ...
def sum_rows(
    targets: list[tuple[Any, Codes]], rows: Rows, index: Index | None, shift: Floats
) -> None: ...
