"""Tables: files and frames, as chunks of Arrow columns."""

import os
from collections.abc import Mapping
from typing import Any

from fastols.errors import OptionError
from fastols.sources.tables.base import Table
from fastols.sources.tables.files import list_files
from fastols.sources.tables.iterables import open_frames


def open_table(
    data: Any,
    *,
    csv: Mapping[str, Any] | None = None,
    filesystem: Any = None,
    threads: int | None = None,
) -> Table:
    """Choose the reader for `data`. Files are listed, but no row is read."""
    paths = data if isinstance(data, list | tuple | set | frozenset) else [data]
    if not (paths and all(isinstance(path, str | os.PathLike) for path in paths)):
        return open_frames(data)

    if isinstance(paths, set | frozenset):
        paths = sorted(paths, key=str)
    if not isinstance(csv, Mapping | None):
        raise OptionError(f'csv is a dict such as {{"delimiter": ";"}}, not {csv!r}')
    files = list_files(paths, filesystem)
    if files[0].format == "CSV":
        from fastols.sources.tables.csv import CsvTable

        return CsvTable(files, threads, csv or {})

    from fastols.sources.tables.parquet import IpcTable, ParquetTable

    return (ParquetTable if files[0].format == "Parquet" else IpcTable)(files, threads)
