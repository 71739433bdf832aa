from fastols.batch import Floats
from fastols.kernel.pack import Rows

def squared(rows: Rows, width: int, vector: Floats) -> tuple[Rows, Floats]: ...
