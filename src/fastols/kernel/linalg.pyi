from fastols.batch import Array, Floats, Index

ROUNDING: float

def quadratic(gram: Floats, vectors: Floats, kept: Array) -> tuple[Floats, Floats]: ...
def descend(gram: Floats, vectors: Floats, steps: Floats, gradients: Floats) -> float: ...
def uncentre(vectors: Floats, origin: Floats) -> None: ...
def coefficients(residuals: Floats, origin: Floats, size: int) -> Floats: ...
def add_entries(
    grams: Floats,
    m: int,
    group: Index,
    parts: Floats,
    n: int,
    i: Index,
    a: Index,
    j: Index,
    b: Index,
    same: bool,
) -> None: ...
def unpack(packed: Floats, m: int, size: int) -> Floats: ...
def eliminate(
    grams: Floats, origin: Floats, norms: Floats, coarse: Array, size: int, intercept: bool
) -> tuple[Floats, Floats, Floats, Floats, Floats, Array]: ...
