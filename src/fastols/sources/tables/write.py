"""Streaming columns to a Parquet or CSV file."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fastols.atomic import replacing, writing
from fastols.batch import Array
from fastols.errors import DataError, OptionError
from fastols.sources.tables.columns import from_numpy
from fastols.sources.tables.files import File

_GROUP_ROWS, _GROUP_BYTES = 2**19, 2**25  # of a row group, whichever comes first
_CODECS = {"": None, "gz": "gzip", "zst": "zstd", "bz2": "bz2"}


class Writer:
    """Within `with`, takes rows that replace the file once the block has succeeded.

    The first rows decide the types. Writing none with the columns gives an empty file its header.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike) or "://" in str(path):
            raise OptionError(f"out must be the path of a local file, not {path!r}")
        self._path = path
        self._kind, compression = File(Path(path).name).suffixes
        self._parquet = self._kind in ("parquet", "parq", "pq") and not compression
        if not (self._parquet or (self._kind in ("csv", "tsv") and compression in _CODECS)):
            raise OptionError(
                f"cannot write {path}: end its name in .parquet, .csv, .tsv or .csv.gz"
            )
        self._codec = _CODECS[compression]
        self._stack = ExitStack()
        self._schema: pa.Schema | None = None
        self._writer: Any = None
        self._held: list[pa.RecordBatch] = []
        self._rows = self._bytes = self._advised = 0

    def __enter__(self) -> Self:
        self._temporary = self._stack.enter_context(replacing(self._path))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self._stack.__exit__(kind, error, traceback)
            return
        with self._stack:
            self._flush()
            with writing(self._path):
                self._writer.close()

    def write(self, columns: Mapping[str, pa.Array | Array]) -> None:
        batch = pa.RecordBatch.from_arrays(list(map(self._array, columns.values())), list(columns))
        if not self._rows and self._writer is None:
            self._held.clear()
        self._held.append(batch)
        self._rows, self._bytes = self._rows + len(batch), self._bytes + batch.nbytes
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self._flush()
        else:  # the caller may refill its buffers; concatenating copies them
            self._held[-1] = pa.concat_batches([batch])

    def _array(self, values: pa.Array | Array) -> pa.Array:
        array = from_numpy(values) if isinstance(values, np.ndarray) else values
        kind = array.type
        if pa.types.is_dictionary(kind):
            text = kind.value_type == pa.string_view()
            dictionary = array.dictionary.cast(pa.large_string()) if text else array.dictionary
            return dictionary.take(array.indices)
        return array.cast(pa.large_string()) if kind == pa.string_view() else array

    def _flush(self) -> None:
        held, self._held, self._rows, self._bytes = self._held, [], 0, 0
        try:
            with writing(self._path):
                if self._writer is None:
                    schemas = [batch.schema for batch in held] or [pa.schema([])]
                    self._schema = pa.unify_schemas(schemas, promote_options="permissive")
                    self._writer = self._open(self._schema)
                held = [b if b.schema == self._schema else b.cast(self._schema) for b in held]
                if held:
                    self._writer.write_table(pa.Table.from_batches(held))
                    self._start_syncing()
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
            raise DataError(
                f"cannot write {self._path}: {error}. A kept column needs one type throughout, "
                "and one that the format can hold."
            ) from None

    def _start_syncing(self) -> None:
        """Have the disk take the new bytes meanwhile, or the final sync would wait for them all.

        Given this advice, Linux starts to write those pages, and so keeps them in its cache.
        """
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError), self._temporary.open("rb") as file:
                os.posix_fadvise(file.fileno(), self._advised, 0, os.POSIX_FADV_DONTNEED)
                self._advised = file.seek(0, os.SEEK_END)

    def _open(self, schema: pa.Schema) -> Any:
        sink = pa.output_stream(self._temporary, self._codec)
        self._stack.callback(writing(self._path)(sink.close))  # a compressor writes as it closes
        if self._parquet:
            import pyarrow.parquet as pq

            # Floats neither repeat nor compress, and trying would take most of the time.
            others = [field.name for field in schema if not pa.types.is_floating(field.type)]
            writer = pq.ParquetWriter(
                sink,
                schema,
                use_dictionary=others,
                write_statistics=others,
                write_batch_size=2**14,
                compression={name: "snappy" if name in others else "none" for name in schema.names},
            )
        else:
            from pyarrow import csv

            options = csv.WriteOptions(delimiter="\t" if self._kind == "tsv" else ",")
            writer = csv.CSVWriter(sink, schema, write_options=options)
        return self._stack.enter_context(writer)
