"""The training matrix as the grower reads it: values, and 16-bit rank codes by column."""

from typing import Any

import numpy as np

from weald.engine.jit import inline, lean_kernel
from weald.engine.machine.bundles import Bundle
from weald.engine.machine.spans import Bytes, Floats, Ints, Longs, Shorts, Singles, span_of
from weald.engine.machine.vectors import prefetch
from weald.engine.threads import parallel_map

MISSING_CODE = 0
TOP_CODE = 2**16 - 1
ZERO_CODE = 2**30  # In a sparse matrix.

# What a column's codes are. COARSE ranks merge neighbouring values; LEVELS are category numbers
# plus one; RAW_LEVELS are too many for codes, and are read from the values.
EXACT, COARSE, LEVELS, RAW_LEVELS = 0, 1, 2, 3

_CELLS_PER_BLOCK = 2**16
_CACHE_BYTES, _MOST_COLUMNS_BY_ROW, _SCATTERED_SHARE = 2**23, 128, 16
_FEW_CELLS = 2**22
_SIGN = 2**31
_NAN_KEY = 2**32 - 1
_INFINITY_BITS = 0x7F800000
_SMALL_COUNT = 15


class Columns(Bundle):
    n_rows: int
    n_columns: int
    kinds: Bytes
    has_missing: Bytes
    top_code: int
    # In a large table, a smaller node has each code in a cache line of its own, and reads by row.
    scattered_size: int
    codes_by_row: Shorts
    codes: Shorts  # Dense: column by column.
    singles: Singles
    doubles: Floats
    is_double: bool
    row_stride: int
    column_stride: int
    is_sparse: bool
    reads_entries: bool  # A sparse matrix with no `codes`.
    entry_starts: Longs  # Sparse: compressed columns, whose values are in `singles` or `doubles`.
    entry_rows: Ints
    entry_codes: Ints


@inline
def stored_value(columns: Columns, place: int) -> float:
    return columns.doubles[place] if columns.is_double else columns.singles[place]


@inline
def value_at(columns: Columns, row: int, column: int) -> float:
    if not columns.is_sparse:
        return stored_value(columns, row * columns.row_stride + column * columns.column_stride)
    entry = find_entry(columns, row, column)
    return stored_value(columns, entry) if entry >= 0 else 0.0


@inline
def prefetch_value(columns: Columns, row: int, column: int) -> None:
    place = row * columns.row_stride + column * columns.column_stride
    if columns.is_double:
        prefetch(columns.doubles, place)
    else:
        prefetch(columns.singles, place)


@inline
def find_entry(columns: Columns, row: int, column: int) -> int:
    """Where a sparse matrix keeps a cell, or -1."""
    rows, entry = columns.entry_rows, columns.entry_starts[column]
    size = columns.entry_starts[column + 1] - entry
    while size > 1:
        half = size >> 1
        entry += half * (rows[entry + half] <= row)
        size -= half
    return entry if size > 0 and rows[entry] == row else -1


def encode(matrix: Any, levels: np.ndarray, ranked: bool, threads: int) -> Columns:
    """Prepare a float matrix, dense or CSR. `levels` counts categories, 0 for a number.

    Random thresholds are drawn among values, so such forests skip the ranks (`ranked=False`).
    """
    is_sparse = not isinstance(matrix, np.ndarray)
    fits_codes = (levels < TOP_CODE) & ranked & (not is_sparse)
    kinds = np.where(levels > 0, np.where(fits_codes, LEVELS, RAW_LEVELS), EXACT).astype(np.uint8)
    if is_sparse:
        values, layout = _sparse_layout(matrix)
        if ranked and matrix.shape[0] * matrix.shape[1] <= max(_FEW_CELLS, 4 * matrix.nnz):
            layout |= _spread_codes(matrix.shape[0], layout)
        has_missing = np.isin(np.arange(len(kinds)), matrix.indices[np.isnan(matrix.data)])
    else:
        values = matrix if ranked and matrix.flags.forc else _by_column(matrix, threads)
        row_stride, column_stride = (stride // values.itemsize for stride in values.strides)
        layout = {"row_stride": row_stride, "column_stride": column_stride}
        if ranked:
            codes = layout["codes"] = _rank_columns(values, kinds, threads)
            if codes.nbytes > _CACHE_BYTES and len(codes) <= _MOST_COLUMNS_BY_ROW:
                layout["codes_by_row"] = _by_column(codes, threads)
                layout["scattered_size"] = len(values) // _SCATTERED_SHARE
        has_missing = codes.min(axis=1) == MISSING_CODE if ranked else np.isnan(values.min(axis=0))
    layout["doubles" if values.dtype == np.float64 else "singles"] = values
    return Columns(
        n_rows=matrix.shape[0],
        n_columns=matrix.shape[1],
        kinds=kinds,
        top_code=layout["codes"].max(initial=1) if "codes" in layout else TOP_CODE,
        has_missing=has_missing.view(np.uint8),
        is_double=values.dtype == np.float64,
        is_sparse=is_sparse,
        reads_entries=is_sparse and "codes" not in layout,
        **layout,
    )


def _sparse_layout(matrix: Any) -> tuple[np.ndarray, dict[str, Any]]:
    by_column = matrix.tocsc(copy=True)
    by_column.sum_duplicates()
    by_column.eliminate_zeros()
    values = by_column.data
    columns = np.arange(matrix.shape[1], dtype=np.uint64) << np.uint64(32)
    bits = _as_singles(np.append(values, values.dtype.type(0))).view(np.uint32)
    value_keys = np.where(bits >= _SIGN, ~bits, bits | np.uint32(_SIGN))
    # Rank each column's entries together with one zero, and count the codes from that zero.
    counts = np.diff(by_column.indptr)
    keys = np.append(np.repeat(columns, counts) | value_keys[:-1], columns | value_keys[-1])
    ranks, zero_ranks = np.split(np.unique(keys, return_inverse=True)[1], [len(values)])
    codes = ranks - np.repeat(zero_ranks, counts) + ZERO_CODE
    return values, {
        "entry_starts": by_column.indptr.astype(np.int64),
        "entry_rows": by_column.indices.astype(np.int32, copy=False),
        "entry_codes": np.where(np.isnan(values), MISSING_CODE, codes).astype(np.int32),
    }


def _spread_codes(n_rows: int, layout: dict[str, Any]) -> dict[str, np.ndarray]:
    """A code for every cell: quicker, where that takes little more room than the entries."""
    starts, entries = layout["entry_starts"], layout["entry_codes"]
    columns = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    is_known, lowest = entries != MISSING_CODE, np.full(len(starts) - 1, ZERO_CODE, np.int32)
    np.minimum.at(lowest, columns[is_known], entries[is_known])
    entries = np.where(is_known, entries - lowest[columns] + 1, MISSING_CODE)
    if max(entries.max(initial=0), ZERO_CODE - lowest.min() + 1) > TOP_CODE:
        return {}
    codes = np.repeat((ZERO_CODE - lowest + 1).astype(np.uint16)[:, None], n_rows, axis=1)
    codes[columns, layout["entry_rows"]] = entries
    return {"codes": codes}


def _blocks(matrix: np.ndarray) -> list[slice]:
    width = max(1, _CELLS_PER_BLOCK // len(matrix))
    return [slice(first, first + width) for first in range(0, matrix.shape[1], width)]


def _by_column(matrix: np.ndarray, threads: int) -> np.ndarray:
    if matrix.flags.f_contiguous:
        return matrix
    copy = np.empty(matrix.shape, matrix.dtype, order="F")
    source, target = (matrix, copy) if len(matrix) > matrix.shape[1] else (matrix.T, copy.T)
    height = max(256, _CELLS_PER_BLOCK // source.shape[1])
    bands = [slice(first, first + height) for first in range(0, len(source), height)]
    parallel_map(lambda rows: np.copyto(target[rows], source[rows]), bands, threads)
    return copy


def _rank_columns(matrix: np.ndarray, kinds: np.ndarray, threads: int) -> np.ndarray:
    """Rank every column, and mark in `kinds` those whose ranks are coarse."""
    codes = np.empty(matrix.shape[::-1], np.uint16)

    def rank(block: slice) -> None:
        values = np.array(matrix[:, block].T, order="C")
        is_coded = np.empty(len(values), np.bool_)
        if values.dtype == np.float64:
            values = np.stack(list(map(_as_singles, values)))
        _code_whole_numbers(values, kinds[block], codes[block], is_coded)
        unranked = np.flatnonzero(~is_coded)
        if len(unranked):
            # Value and row as one 64-bit key, which NumPy sorts with vector instructions.
            keys = np.empty((len(unranked), len(matrix)), np.uint64)
            _write_keys(values.view(np.uint32), unranked, keys)
            keys.sort()
            _write_ranks(keys, unranked, kinds[block], codes[block])

    parallel_map(rank, _blocks(matrix), threads)
    return codes


def _as_singles(values: np.ndarray) -> np.ndarray:
    """Float32 values in the same order as these float64 ones, and as distinct."""
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    if np.array_equal(singles, values, equal_nan=True):
        return singles
    ranks = np.unique(values, return_inverse=True)[1].astype(np.uint32)
    smallest_normal = np.uint32(2**23)
    return np.where(np.isnan(values), np.float32("nan"), (ranks + smallest_normal).view(np.float32))


@lean_kernel
def _code_whole_numbers(
    values: np.ndarray, kinds: np.ndarray, codes_out: np.ndarray, is_coded_out: np.ndarray
) -> None:
    """Categories and small counts need no sort: their code is the value plus one."""
    n_rows = values.shape[1]
    for column in range(len(values)):
        source, codes = span_of(values[column]), span_of(codes_out[column])
        top = np.float32(TOP_CODE - 1 if kinds[column] == LEVELS else _SMALL_COUNT)
        misfits = 0
        for row in range(n_rows):
            value = source[row]
            is_known = value == value
            whole = np.int32(value if (value >= 0) & (value <= top) else np.float32(0))
            misfits += is_known & (np.float32(whole) != value)
            codes[row] = (whole + 1) * is_known
        is_coded_out[column] = misfits == 0 or kinds[column] == RAW_LEVELS


@lean_kernel
def _write_keys(float_bits: np.ndarray, columns: np.ndarray, keys_out: np.ndarray) -> None:
    for place in range(len(columns)):
        source, keys = span_of(float_bits[columns[place]]), span_of(keys_out[place])
        for row in range(float_bits.shape[1]):
            size = source[row] & (_SIGN - 1)
            key = _SIGN - size if source[row] & _SIGN else _SIGN + size
            keys[row] = ((_NAN_KEY if size > _INFINITY_BITS else key) << 32) | row


@lean_kernel
def _write_ranks(
    sorted_keys: np.ndarray, columns: np.ndarray, kinds_out: np.ndarray, codes_out: np.ndarray
) -> None:
    n_rows = sorted_keys.shape[1]
    for place in range(len(columns)):
        keys, codes = span_of(sorted_keys[place]), span_of(codes_out[columns[place]])
        distinct = 1
        for index in range(1, n_rows):
            distinct += keys[index] >> 32 != keys[index - 1] >> 32
        kinds_out[columns[place]] = COARSE if distinct > TOP_CODE else EXACT
        step = min(2**32, (TOP_CODE << 32) // distinct)
        rank, previous = 2**32 - step, -1
        for index in range(n_rows):
            key = np.int64(keys[index] >> 32)
            rank += step * (key != previous)
            previous = key
            codes[np.int64(keys[index]) & _NAN_KEY] = (
                MISSING_CODE if key == _NAN_KEY else rank >> 32
            )
