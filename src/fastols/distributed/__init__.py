"""Data that Dask or Spark holds. Each partition is reduced where it lies, and only sums travel.

This module recognises the engines without importing them.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from fastols.errors import InputTypeError
from fastols.given import Arrays, Given

KeyNamer = Callable[[Any, str, Collection[str]], dict[str, Any]]


def engine(data: Any) -> str | None:
    """Which of "dask" and "pyspark" holds the data, if either."""
    kind = type(data)
    if hasattr(kind, "__dask_graph__") and hasattr(kind, "_meta"):
        return "dask"
    return "pyspark" if hasattr(kind, "mapInArrow") else None


def open_table(data: Any, **options: Any) -> Given | None:
    """The data, if they are a DataFrame of either engine."""
    if isinstance(data, dict) and any(map(engine, data.values())):
        raise InputTypeError("data is a dict of Dask columns. Join them in one Dask DataFrame.")
    if not engine(data):
        return None
    from fastols.distributed.table import PartitionedTable

    if engine(data) == "dask":
        from fastols.distributed.dask_frame import DaskFrame

        return PartitionedTable(DaskFrame(data), **options)
    from fastols.distributed.spark import SparkFrame

    return PartitionedTable(SparkFrame(data), **options)


def array_kind(*arguments: Any) -> tuple[type[Arrays], KeyNamer] | None:
    """If any argument of `fit` is Dask's: what wraps them, and what names their keys."""
    others = [a for a in arguments if a is not None and type(a) is not np.ndarray]
    if not others:
        return None
    engines = {engine(part) for a in others for part in columns_of(a)}
    if "pyspark" in engines:
        raise InputTypeError('a Spark DataFrame needs a formula: fastols.ols("y ~ .", frame)')
    if "dask" not in engines:
        return None
    from fastols.distributed.dask_arrays import DaskArrays, key_columns

    return DaskArrays, key_columns


def columns_of(keys: Any) -> list[Any]:
    """The members of a dict, or of a list that starts with an array."""
    if isinstance(keys, dict):
        return list(keys.values())
    several = isinstance(keys, list | tuple) and len(keys) and getattr(keys[0], "ndim", 0)
    return list(keys) if several else [keys]
