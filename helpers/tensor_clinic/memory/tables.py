"""Read pandas and Arrow objects. A missing float becomes NaN, and any other missing value is an error."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensor_clinic.memory.blocks import Block, Pieces, common_dtype, require_numbers

Reader = Callable[[Any, bool], Block]

_NULLS = "it has nulls, and integers and booleans have no value for those: use {}, or cast it to floats first"


def _pandas_column(column: Any, casting: bool, read_any: Reader) -> Block:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return read_any(np.asarray(column.values), casting)
    kind = dtype.categories.dtype.kind if hasattr(dtype, "categories") else dtype.kind
    if kind in "iub" and column.isna().any():
        raise ValueError(_NULLS.format("x.fillna(0)"))
    if kind in "mM":
        require_numbers(np.dtype(kind + "8"))
    first, second = np.asarray(column), np.asarray(column)
    block = read_any(first, casting)
    if block.apart or np.may_share_memory(first, second):
        return block
    return Block(block.data, f"pandas does not store {dtype} as one plain array")


def _arrow_array(array: Any, casting: bool, read_any: Reader) -> Block:
    pa = sys.modules["pyarrow"]
    if isinstance(array, pa.NumericArray) and not array.null_count:
        return read_any(array.to_numpy(), casting)
    kind = array.type
    if isinstance(array, pa.ExtensionArray):
        block = _arrow_array(array.storage, casting, read_any)
        return Block(array.to_numpy_ndarray(), block.apart) if hasattr(array, "to_numpy_ndarray") else block
    if pa.types.is_dictionary(kind):
        return Block(
            _arrow_array(array.dictionary_decode(), casting, read_any).data, "it is dictionary-encoded"
        )
    if array.null_count and not pa.types.is_floating(kind):
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            require_numbers(np.dtype(str))
        raise ValueError(_NULLS.format("x.fill_null(0)"))
    if hasattr(array, "value_lengths") or pa.types.is_fixed_size_list(kind):
        width = getattr(kind, "list_size", None)
        lengths = {width} if width is not None else set(array.value_lengths().unique().to_pylist()) or {0}
        if len(lengths) > 1:
            raise ValueError(f"its rows are ragged, from {min(lengths)} to {max(lengths)} long: pad them")
        flat = _arrow_array(array.flatten(), casting, read_any)
        return Block(flat.data.reshape(len(array), *lengths, *flat.data.shape[1:]), flat.apart)
    block = read_any(array.to_numpy(zero_copy_only=False), casting)
    if array.null_count or pa.types.is_boolean(kind):
        return Block(block.data, "Arrow stores nulls and booleans as single bits")
    return block


def _arrow_chunks(chunked: Any, casting: bool, read_any: Reader) -> Block:
    blocks = [
        _arrow_array(chunk, casting, read_any) for chunk in chunked.chunks or [chunked.combine_chunks()]
    ]
    if len(blocks) == 1:
        return blocks[0]
    parts: list[Any] = [block.data for block in blocks if len(block.data)] or [blocks[0].data]
    if len({part.shape[1:] for part in parts}) > 1:
        raise ValueError("its rows are ragged, with another length in each chunk: pad them")
    shape: tuple[int, ...] = (len(chunked), *parts[0].shape[1:])
    return Block(
        Pieces(parts, shape, common_dtype(parts, casting), "chunks"),
        "its chunks are separate blocks of memory",
    )


def _table(columns: Sequence[tuple[Any, Any]], rows: int, casting: bool, read_any: Reader) -> Block:
    parts: list[np.ndarray] = []
    for name, column in columns:
        try:
            data = read_any(column, casting).data
            if data.ndim != 1:
                raise ValueError("it has several values in each row: convert it on its own")
        except (TypeError, ValueError) as error:
            raise type(error)(f"in column {name!r}, {error}") from None
        parts.append(np.concatenate(data.parts) if isinstance(data, Pieces) else data)
    dtype = common_dtype(parts, casting) if parts else np.dtype(float)
    return Block(
        Pieces(parts, (rows, len(parts)), dtype, "columns"), "its columns are separate blocks of memory"
    )


def _pandas_frame(frame: Any, casting: bool, read_any: Reader) -> Block:
    # No public call says whether a frame is one array, short of building that array.
    blocks: Any = getattr(getattr(frame, "_mgr", None), "blocks", ())
    if len(blocks) == 1 and isinstance(dtype := blocks[0].dtype, np.dtype) and dtype.kind in "biufc":
        return read_any(frame.to_numpy(), casting)
    return _table(list(frame.items()), len(frame), casting, read_any)


def _arrow_table(table: Any, casting: bool, read_any: Reader) -> Block:
    return _table(list(zip(table.column_names, table.columns, strict=True)), len(table), casting, read_any)


# A library, the names of its types, and their reader.
READERS = [
    ("pandas", ("DataFrame",), _pandas_frame),
    ("pandas", ("Series", "Index"), _pandas_column),
    ("pandas.api.extensions", ("ExtensionArray",), _pandas_column),
    ("pyarrow", ("Array",), _arrow_array),
    ("pyarrow", ("ChunkedArray",), _arrow_chunks),
    ("pyarrow", ("Table", "RecordBatch"), _arrow_table),
]
