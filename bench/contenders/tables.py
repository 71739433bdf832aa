"""Formulas over files and frames."""

import csv
import json
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from bench.case import Contender, Run
from bench.contenders.arrays import normal_equations, solve_gram
from bench.datasets.base import Floats, true_slopes
from bench.datasets.tables import Model, Tabular
from bench.machine import CORES

BATCH_ROWS = 65_536
BLOCK_BYTES = 2**22
Source = Callable[[Tabular], Any]


def files(data: Tabular) -> list[str]:
    return data.paths()


def pandas_frame(data: Tabular) -> Any:
    return data.load().to_pandas()


def polars_frame(data: Tabular) -> Any:
    import polars as pl

    return pl.from_arrow(data.load())


def tiny_frames(data: Tabular, kind: str, rows: int = 100) -> list[Any]:
    import pandas as pd
    import polars as pl

    makers: dict[str, Any] = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "dicts": dict}
    make, table = makers.get(kind, pa.record_batch), data.load()
    columns = {name: np.asarray(table[name]) for name in data.model.used}
    starts = range(0, len(table), rows)
    return [make({name: v[i : i + rows].copy() for name, v in columns.items()}) for i in starts]


def slopes(model: Model, names: Iterable[str], params: Iterable[float]) -> list[float]:
    by_name = dict(zip(names, params, strict=True))
    return [by_name[term] for term in model.terms]


def output_path() -> str:
    return str(Path(tempfile.gettempdir(), "scored.parquet"))


def fastols_ols(data: Tabular, source: Source = files, **options: Any) -> Run:
    from fastols import ols

    model, rows = data.model, source(data)

    def run() -> Any:
        fit = ols(model.formula, rows, **options)
        _ = fit.bse  # computed on demand
        return slopes(model, fit.names, fit.params)

    return run


def fastols_on_arrays(data: Tabular) -> Run:
    from fastols import fit

    x, y = data.model.arrays(data.load())
    return lambda: fit(x, y).coef


def fastols_predict(data: Tabular) -> Run:
    from fastols import ols

    paths = data.paths()
    fit = ols(data.model.formula, paths)

    def run() -> None:
        fit.predict(paths, out=output_path())

    return run


def fastols_command(data: Tabular) -> Run:
    program = Path(sysconfig.get_path("scripts"), "fastols")
    command = [str(program), "fit", data.model.formula, *data.paths(), "--json"]

    def run() -> Any:
        fit = json.loads(subprocess.check_output(command))
        return slopes(data.model, fit["names"], fit["params"])

    return run


def fit_batches(model: Model, batches: Iterable[Any], levels: dict[str, Any]) -> Floats:
    """Stack a column of ones, the numbers and dense dummies, and sum the normal equations."""

    def design(batch: Any) -> tuple[Floats, Floats]:
        batch = batch.drop_null()
        numbers = [np.asarray(batch[name]) for name in model.sources]
        columns = [
            values if term == source else np.log(values)
            for values, term, source in zip(numbers, model.terms, model.sources, strict=True)
        ]
        for name, known in levels.items():
            codes = np.asarray(pc.index_in(batch[name], known))
            columns += [codes == code for code in range(1, len(known))]
        return np.array([*columns, np.ones(len(batch))]).T, np.asarray(batch[model.response])

    return normal_equations(map(design, batches))[: len(model.terms)]


def fit_matrices(matrices: Iterable[Any]) -> Floats:
    """The slopes, from rows of [y, X]. Sums stand in for a column of ones, to spare a copy."""
    gram: Any = 0
    sums: Any = 0
    count = 0
    for rows in matrices:
        gram += rows.T @ rows
        sums += np.ones(len(rows)) @ rows
        count += len(rows)
    gram -= np.outer(sums, sums / count)
    return solve_gram(gram[1:, 1:], gram[1:, 0])


def loop_over_frames(data: Tabular, kind: str) -> Run:
    """The quickest loop: it trusts that every frame has the same columns in the same order."""
    frames = tiny_frames(data, kind)
    convert: Callable[[Any], Any] = {
        "dicts": lambda frame: np.array(list(frame.values())).T,
        "arrow": lambda frame: np.asarray(frame.to_tensor()),
    }.get(kind, lambda frame: frame.to_numpy())
    return lambda: fit_matrices(map(convert, frames))


def frame_to_numpy(data: Tabular, source: Source) -> Run:
    frame = source(data)
    return lambda: fit_matrices([frame.to_numpy()])


def polars_to_numpy(data: Tabular) -> Run:
    import polars as pl

    paths, used = data.paths(), data.model.used
    return lambda: fit_matrices([pl.read_parquet(paths, columns=used).to_numpy()])


def pyarrow_batches(data: Tabular) -> Run:
    model, paths = data.model, data.paths()
    # Known beforehand, as a user who knows the data would type them in.
    levels = {name: pq.read_table(paths, columns=[name])[name].unique() for name in model.factors}
    pa.default_memory_pool().release_unused()

    def batches() -> Iterator[pa.RecordBatch]:
        for path in paths:
            yield from pq.ParquetFile(path).iter_batches(BATCH_ROWS, columns=model.used)

    return lambda: fit_batches(model, batches(), levels)


def pyarrow_decode(data: Tabular) -> Run:
    paths, used = data.paths(), data.model.used

    def decode(path: str, group: int) -> None:
        file = pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
        for _ in file.iter_batches(BATCH_ROWS, [group], used, use_threads=False):
            pass

    def run() -> None:
        groups = [(path, i) for path in paths for i in range(pq.read_metadata(path).num_row_groups)]
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(decode, *zip(*groups, strict=True)))

    return run


def polars_sums(data: Tabular) -> Run:
    import polars as pl

    model, paths = data.model, data.paths()
    columns = [pl.col(name) for name in (*model.terms, model.response)]
    upper = np.triu_indices(len(columns) + 1)
    # The upper triangle of the Gram matrix of [1, X, y], row by row.
    sums = [pl.len(), *(column.sum() for column in columns)]
    sums += [(a * b).sum() for i, a in enumerate(columns) for b in columns[i:]]

    def run() -> Any:
        rows = pl.scan_parquet(paths).select(model.used)
        rows = rows.drop_nulls() if getattr(data, "nulls", 0) else rows
        query = rows.select(total.alias(str(i)) for i, total in enumerate(sums))
        gram = np.zeros((len(columns) + 1,) * 2)
        gram[upper] = query.collect(engine="streaming").row(0)
        return solve_gram(gram[:-1, :-1], gram[:-1, -1])[1:]

    return run


def pandas_chunks(data: Tabular) -> Run:
    import pandas as pd

    model, paths = data.model, data.paths()

    def batches() -> Iterator[pa.RecordBatch]:
        for path in paths:
            for frame in pd.read_csv(path, usecols=model.used, dtype=float, chunksize=BATCH_ROWS):
                yield pa.RecordBatch.from_pandas(frame)

    return lambda: fit_batches(model, batches(), {})


def polars_batches(data: Tabular) -> Run:
    import polars as pl

    model, paths = data.model, data.paths()

    def run() -> Any:
        frames = pl.scan_csv(paths).select(model.used).collect_batches()
        return fit_batches(model, (frame.to_arrow() for frame in frames), {})

    return run


POLARS_SCRIPT = """
import json, sys
import numpy as np
import polars as pl

response, *terms = json.loads(sys.argv[1])
gram = 0
for frame in pl.scan_csv(sys.argv[2:]).select(*terms, pl.lit(1.0), response).collect_batches():
    rows = frame.drop_nulls().to_numpy()
    gram += rows.T @ rows
print(json.dumps(np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[:-1].tolist()))
"""


def polars_script(data: Tabular) -> Run:
    """A process of its own, as the command is, which imports no more than it needs."""
    columns = json.dumps([data.model.response, *data.model.terms])
    command = [sys.executable, "-c", POLARS_SCRIPT, columns, *data.paths()]
    return lambda: json.loads(subprocess.check_output(command))


def pyarrow_read(data: Tabular) -> Run:
    """The parser that fastols uses, used the same way: a block of whole lines to a thread."""
    paths, types = data.paths(), dict.fromkeys(data.model.used, pa.float64())
    convert = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))

    def parse(path: str, start: int) -> None:
        with Path(path).open("rb") as file:
            names = next(csv.reader([file.readline().decode()]))
            file.seek(start)
            file.readline()  # the header, or the end of a line of the block before
            first = file.tell()
            file.seek(start + BLOCK_BYTES)
            size = start + BLOCK_BYTES + len(file.readline()) - first
            file.seek(first)
            block = file.read(size)
        if block:
            read = pyarrow.csv.ReadOptions(use_threads=False, block_size=size, column_names=names)
            pyarrow.csv.read_csv(pa.BufferReader(block), read, convert_options=convert)

    def run() -> None:
        blocks = [(p, at) for p in paths for at in range(0, Path(p).stat().st_size, BLOCK_BYTES)]
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(parse, *zip(*blocks, strict=True)))

    return run


def polars_predict(data: Tabular) -> Run:
    import polars as pl

    paths, terms = data.paths(), data.model.terms
    weighted = zip(true_slopes(len(terms)).tolist(), terms, strict=True)
    prediction = sum((slope * pl.col(term) for slope, term in weighted), pl.lit(0.5))
    return lambda: pl.scan_parquet(paths).select(prediction=prediction).sink_parquet(output_path())


def fastols_with(name: str = "fastols", **options: Any) -> Contender:
    return Contender(name, partial(fastols_ols, **options))


def on_tiny_frames(kind: str) -> tuple[Contender, Contender]:
    loop = Contender("loop + numpy", partial(loop_over_frames, kind=kind))
    return fastols_with(source=partial(tiny_frames, kind=kind)), loop


def on_frame(source: Source) -> tuple[Contender, Contender]:
    peer = Contender("to_numpy + numpy", partial(frame_to_numpy, source=source))
    return fastols_with(source=source), peer


FASTOLS = fastols_with()
FASTOLS_ON_ARRAYS = Contender("fastols on arrays", fastols_on_arrays)
FASTOLS_PREDICT = Contender("fastols", fastols_predict)
FASTOLS_COMMAND = Contender("fastols", fastols_command, external=True)
PYARROW_BATCHES = Contender("pyarrow batches + numpy", pyarrow_batches)
PYARROW_DECODE = Contender("decoding alone", pyarrow_decode)
POLARS_NUMPY = Contender("polars + numpy", polars_to_numpy)
POLARS_SUMS = Contender("polars sums", polars_sums)
PANDAS_CHUNKS = Contender("pandas chunks + numpy", pandas_chunks)
POLARS_BATCHES = Contender("polars batches + numpy", polars_batches)
POLARS_COMMAND = Contender("polars script", polars_script, external=True)
PYARROW_READ = Contender("reading alone", pyarrow_read)
POLARS_PREDICT = Contender("polars", polars_predict)
