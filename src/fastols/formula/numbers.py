"""Arrow arrays as blocks of numbers, which view their buffers wherever the kernel can read them.

`Array.to_numpy` is avoided throughout: it copies when there are nulls, and it imports pandas.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from fastols.batch import Array, Block

_NATIVE = {
    pa.from_numpy_dtype(dtype).id: dtype
    for dtype in map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1"))
}
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
# By id, which leaves out units and digits, and is far quicker to hash than a type is.
_DECIMALS = (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
_KINDS = dict.fromkeys(_NATIVE, "numbers") | {
    datatype.id: kind
    for kind, datatypes in {
        "numbers": (pa.bool_(), pa.float16(), *(decimal(1) for decimal in _DECIMALS)),
        "dates": (pa.date32(), pa.date64(), pa.timestamp("s")),
        "times": (pa.time32("s"), pa.time64("us"), pa.duration("s")),
        "text": (pa.string(), pa.large_string(), pa.string_view()),
    }.items()
    for datatype in datatypes
}


def kind_of(datatype: pa.DataType) -> str:
    """What messages call a type. A column may change its type, but not its kind."""
    if kind := _KINDS.get(datatype.id):
        return kind
    if pa.types.is_dictionary(datatype) or pa.types.is_run_end_encoded(datatype):
        return kind_of(datatype.value_type)
    return f"values of type {datatype}"


def decoded(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.DictionaryArray):
        return array.dictionary_decode()
    if isinstance(array, pa.RunEndEncodedArray):
        import pyarrow.compute as pc

        return pc.run_end_decode(array)
    return array


def as_block(array: pa.Array) -> Block:
    """Numbers as they are, booleans as 0 and 1, and dates and times in seconds."""
    if (dtype := _NATIVE.get(array.type.id)) is None:
        values = values_of(array := decoded(array))
    else:
        values = view(array, dtype)
    if array.null_count:
        return values, np.frombuffer(array.buffers()[0], np.uint8), array.offset
    return values


def values_of(array: pa.Array) -> Array:
    """The numbers of an array that is not encoded. Those under its nulls are arbitrary."""
    datatype = array.type
    if (dtype := _NATIVE.get(datatype.id)) is not None:
        return view(array, dtype)
    if pa.types.is_boolean(datatype):
        return _bits(array, 1)
    if pa.types.is_float16(datatype):
        return view(array, np.float16).astype(np.float32)
    if pa.types.is_decimal(datatype):
        return _decimals(array)
    ticks = view(array, f"i{datatype.byte_width}")
    if pa.types.is_date32(datatype):
        return ticks * 86400.0
    return ticks / _PER_SECOND[getattr(datatype, "unit", "ms")]


def view(array: pa.Array, dtype: DTypeLike) -> Array:
    buffer: Any = array.buffers()[1] or b""
    return np.frombuffer(buffer, dtype, len(array), array.offset * array.type.byte_width)


def nulls(array: pa.Array) -> Array | None:
    return ~_bits(array, 0) if array.null_count else None


def _bits(array: pa.Array, buffer: int) -> Array:
    start, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[start:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def _decimals(array: pa.Array) -> Array:
    """The nearest float64, which Arrow's own cast can miss."""
    datatype = array.type
    if datatype.precision <= 18 and 0 <= datatype.scale <= 22:
        word = min(datatype.byte_width, 8)
        digits = view(array, np.dtype((f"i{word}", (datatype.byte_width // word,))))[:, 0]
        if max(-int(digits.min()), int(digits.max())) <= 2**53:
            exact: Array = digits / float(10**datatype.scale)  # so only the quotient is rounded
            return exact
    return view(array.cast(pa.string()).cast(pa.float64()), np.float64)
