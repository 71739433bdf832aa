from fastols.batch import Floats, Index
from fastols.kernel.pack import Rows

FEW_RUNS: int

def gram(
    rows: Rows,
    index: Index | None,
    bounds: Index,
    tally: Floats,
    origin: Floats,
    sums: Floats,
    exact: bool,
    centred: bool,
    targets: int = 0,
) -> bool: ...
