"""The slowest path: unusual shapes and sizes, each to be no slower than its fastest peer."""

from bench.case import Case, Contender, faster
from bench.contenders import arrays as a
from bench.contenders import effects, selection, sparse
from bench.contenders import groups as g
from bench.contenders import tables as t
from bench.datasets.base import Dataset
from bench.datasets.matrix import Matrix
from bench.datasets.sparse import Sparse
from bench.datasets.tables import Table


def race(name: str, data: Dataset, subject: Contender, *peers: Contender) -> Case:
    return Case(name, data, subject, [faster(1, *peers)])


MATRICES = {
    **{f"odd-p{p}-{order}": Matrix.of(p, order=order) for p in (7, 33, 129) for order in "CF"},
    "strided-rows": Matrix.of(20, 250, stride=(2, 1)),
    "strided-columns": Matrix.of(20, 250, stride=(1, 2)),
    "int8": Matrix.of(20, dtype="int8"),
    "int64": Matrix.of(20, dtype="int64"),
    "targets-50": Matrix.of(20, targets=50),
    "rows-1k": Matrix(1000, 10),
    "rows-100k": Matrix(100_000, 10),
    "one-column-1M": Matrix(1_000_000, 1),
    "large-5GB": Matrix.of(20, 5000),
}
PARQUET = {
    "many-nulls": Table(5_000_000, 10, nulls=0.05),
    "tiny-files": Table(300_000, 5, files=3000),
    "tiny-row-groups": Table(1_000_000, 5, row_group=500),
    "small-parquet": Table(1000, 5, files=1),
}
SMALL = Matrix(10_000, 10)
SMALL_CSV = Table(1000, 5, files=1, suffix="csv")
TINY_CSV = Table(50_000, 5, files=500, suffix="csv")
LARGE_CSV = Table(10_000_000, 10, files=1, suffix="csv")
WIDE = Table(20_000, 500, files=1)
PANEL = Table(2000, 4, files=1, levels=100, role="absorbed")
SHORT_SPARSE = Sparse(2000, 4900, per_row=10, ridge=1.0)
FRAME = t.fastols_with(source=t.polars_frame)

CASES = [
    *(race(name, data, a.FASTOLS, a.NUMPY) for name, data in MATRICES.items()),
    *(
        race(f"{name}-of-{n}", Matrix(500_000, 10), ours(n), a.numpy_in_chunks(n))
        for name, ours in [("updates", a.fastols_in_chunks), ("stream", a.fastols_in_stream)]
        for n in (10, 100, 1000)
    ),
    *(
        race(name, data, t.FASTOLS, t.POLARS_SUMS, t.PYARROW_BATCHES)
        for name, data in PARQUET.items()
    ),
    race("small-csv", SMALL_CSV, t.FASTOLS, t.POLARS_BATCHES, t.PANDAS_CHUNKS),
    race("tiny-csv-files", TINY_CSV, t.FASTOLS, t.POLARS_BATCHES),
    race("command-csv-1GB", LARGE_CSV, t.FASTOLS_COMMAND, t.POLARS_COMMAND),
    race("small-frame", Table(1000, 5, files=1), FRAME, g.POLARS_OLS, g.POLARS_DS),
    race("large-frame", Table(3_000_000, 20), FRAME, g.POLARS_OLS, g.POLARS_DS),
    *(
        race(f"tiny-frames-{kind}", Table(100_000, 5, files=1), *t.on_tiny_frames(kind))
        for kind in ("pandas", "polars", "arrow", "dicts")
    ),
    race("wide-frame-pandas", WIDE, *t.on_frame(t.pandas_frame)),
    race("wide-frame-polars", WIDE, *t.on_frame(t.polars_frame)),
    race("wide-parquet", WIDE, t.FASTOLS, t.POLARS_NUMPY, t.PYARROW_BATCHES),
    race(
        "groups-of-30",
        Table(1_500_000, 2, levels=50_000, role="by"),
        g.FASTOLS,
        g.POLARS_OLS,
        g.POLARS_DS,
    ),
    race("small-factor", Table(1000, 5, files=1, levels=6), t.FASTOLS, t.PYARROW_BATCHES),
    race("small-absorbed", PANEL, effects.FASTOLS, effects.FEREG),
    race("short-cv", Table(100, 500, files=1), selection.FASTOLS, selection.RIDGE_CV),
    race("short-sparse-ridge", SHORT_SPARSE, sparse.FASTOLS, *sparse.RIDGE_SOLVERS),
    race("small-estimator", SMALL, a.FASTOLS_ESTIMATOR, a.SKLEARN, a.INTELEX),
    race("small-dask", SMALL, a.FASTOLS_DASK, a.DASK_LSTSQ),
]
