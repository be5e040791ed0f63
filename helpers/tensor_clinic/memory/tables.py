"""Read pandas and Arrow objects. A missing float becomes NaN, and any other missing value is an error."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensor_clinic.memory.blocks import Block, Pieces, common_dtype, require_numbers
from tensor_clinic.memory.kinds import is_a

Reader = Callable[[Any, bool], Block]

_NULLS = "it has nulls, and integers and booleans have no value for those: use {}, or cast it to floats first"


def _pandas_column(column: Any, casting: bool, read_any: Reader) -> Block:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return read_any(column.to_numpy(), casting)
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
    import pyarrow as pa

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
    shape = (len(chunked), *parts[0].shape[1:])
    return Block(
        Pieces(parts, shape, common_dtype(parts, casting)), "its chunks are separate blocks of memory"
    )


def _table(columns: Sequence[tuple[Any, Any]], rows: int, casting: bool, read_any: Reader) -> Block:
    parts: list[np.ndarray] = []
    for name, column in columns:
        try:
            data = read_any(column, casting).data
            if len(data.shape) != 1:
                raise ValueError("it has several values in each row: convert it on its own")
        except (TypeError, ValueError) as error:
            raise type(error)(f"in column {name!r}, {error}") from None
        parts.append(np.concatenate(data.parts) if isinstance(data, Pieces) else data)
    dtype = common_dtype(parts, casting) if parts else np.dtype(float)
    return Block(
        Pieces(parts, (rows, len(parts)), dtype, columns=True), "its columns are separate blocks of memory"
    )


def read(obj: Any, casting: bool, read_any: Reader) -> Block | None:
    """The Block for a pandas or Arrow object, or None for anything else."""
    if is_a(obj, "pandas", "DataFrame"):
        # No public call says whether a frame is one array, short of building that array.
        blocks = getattr(getattr(obj, "_mgr", None), "blocks", ())
        if len(blocks) == 1 and isinstance(blocks[0].dtype, np.dtype) and blocks[0].dtype.kind in "biufc":
            return read_any(obj.to_numpy(), casting)
        return _table(list(obj.items()), len(obj), casting, read_any)
    if is_a(obj, "pandas", "Series", "Index") or is_a(obj, "pandas.api.extensions", "ExtensionArray"):
        return _pandas_column(obj, casting, read_any)
    if is_a(obj, "pyarrow", "Array"):
        return _arrow_array(obj, casting, read_any)
    if is_a(obj, "pyarrow", "ChunkedArray"):
        return _arrow_chunks(obj, casting, read_any)
    if is_a(obj, "pyarrow", "Table", "RecordBatch"):
        return _table(list(zip(obj.column_names, obj.columns, strict=True)), len(obj), casting, read_any)
    return None
