"""The training matrix as the grower reads it: values, and 16-bit rank codes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from weald.engine.extensions.spans import (
    Bytes,
    Floats,
    Ints,
    Longs,
    Shorts,
    Singles,
    aligned_zeros,
    scratch_zeros,
)
from weald.engine.extensions.structs import Struct
from weald.engine.extensions.vectors import LANES, prefetch
from weald.engine.jit import inline
from weald.engine.ranking import (
    CELLS_PER_BLOCK,
    EXACT,
    LEVELS,
    MISSING_CODE,
    RAW_LEVELS,
    TOP_CODE,
    rank_columns,
    rank_entries,
)
from weald.engine.threads import parallel_map, slices

_CACHE_BYTES, MOST_COLUMNS_BY_ROW = 2**21, 128
_FEW_CELLS = 2**22


class Columns(Struct):
    n_rows: int
    n_columns: int
    kinds: Bytes
    has_missing: Bytes
    has_blanks: bool  # In any column.
    code_span: int  # The widest range of a column, with its blanks' stand-in, in whole vectors.
    most_levels: int  # Of any categorical column.
    codes: Shorts
    is_by_row: bool  # The codes lie row by row, as a narrow table's do; else column by column.
    code_row_stride: int
    code_column_stride: int
    outgrows_cache: bool
    is_bit: Bytes  # A wide table has its columns of 0 and 1 as bits too, which stay in the cache.
    bits: Ints
    bit_stride: int  # The words of one column.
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
def code_at(columns: Columns, row: int, column: int) -> int:
    if columns.is_bit[column]:
        return (columns.bits[column * columns.bit_stride + (row >> 5)] >> (row & 31) & 1) + 1
    return columns.codes[row * columns.code_row_stride + column * columns.code_column_stride]


@inline
def level_code(columns: Columns, row: int, column: int) -> int:
    """The code of a categorical cell."""
    if columns.kinds[column] != RAW_LEVELS:
        return code_at(columns, row, column)
    level = value_at(columns, row, column)
    return int(level) + 1 if level == level else MISSING_CODE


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
    A sparse matrix that is small or well filled is searched like its dense form.
    """
    is_sparse, n_rows = not isinstance(matrix, np.ndarray), matrix.shape[0]
    fits_codes = (levels < TOP_CODE) & ranked
    kinds = np.where(levels > 0, np.where(fits_codes, LEVELS, RAW_LEVELS), EXACT).astype(np.uint8)
    if is_sparse and not ranked and _has_room_for_codes(matrix):
        matrix, is_sparse = matrix.toarray(order="F"), False
    if is_sparse:
        values, fields, read = _compress_columns(matrix)
        has_codes = ranked and _has_room_for_codes(matrix)
    else:
        values = matrix if ranked and matrix.flags.forc else _by_column(matrix, threads)
        row_stride, column_stride = (stride // values.itemsize for stride in values.strides)
        fields, has_codes = {"row_stride": row_stride, "column_stride": column_stride}, ranked

        def read(block: slice) -> np.ndarray:
            part = values[:, block].T
            if part.flags.c_contiguous:
                return part
            copy = scratch_zeros(part.size, part.dtype).reshape(part.shape)
            copy[:] = part
            return copy

    fields["is_bit"] = np.zeros(len(kinds), np.uint8)
    is_wide = len(kinds) > MOST_COLUMNS_BY_ROW
    if has_codes:
        codes = rank_columns(read, n_rows, kinds, threads)
        has_missing = codes.min(axis=1) == MISSING_CODE
        fields |= _lay_out_codes(codes, bool(has_missing.any()), threads)
        if is_wide:
            fields |= _pack_bits(codes, 1, kinds == EXACT, threads)
    elif is_sparse:
        fields["entry_codes"] = rank_entries(values, fields["entry_starts"])
        has_missing = np.isin(np.arange(len(kinds)), matrix.indices[np.isnan(matrix.data)])
    else:
        has_missing = np.isnan(values.min(axis=0))
        if is_wide:
            fields |= _pack_bits(values.T, 0, kinds == EXACT, threads)
    fields["doubles" if values.dtype == np.float64 else "singles"] = values
    return Columns(
        n_rows=n_rows,
        n_columns=len(kinds),
        kinds=kinds,
        most_levels=int(levels.max()),
        has_missing=has_missing.view(np.uint8),
        has_blanks=has_missing.any(),
        is_double=values.dtype == np.float64,
        is_sparse=is_sparse,
        reads_entries=is_sparse and not has_codes,
        **fields,
    )


def _lay_out_codes(codes: np.ndarray, has_blanks: bool, threads: int) -> dict[str, Any]:
    """The fields that describe `(columns, rows)` codes."""
    (n_columns, n_rows), top = codes.shape, int(codes.max(initial=1))
    is_by_row = n_columns <= MOST_COLUMNS_BY_ROW
    # So wide that no sixteen codes of a row lie across two cache lines.
    width = min(1 << (n_columns - 1).bit_length(), math.ceil(n_columns / LANES) * LANES)
    return {
        "codes": _flat_by_row(codes.T, width, threads) if is_by_row else codes,
        "is_by_row": is_by_row,
        "code_row_stride": width if is_by_row else 1,
        "code_column_stride": 1 if is_by_row else n_rows,
        "outgrows_cache": codes.nbytes > _CACHE_BYTES,
        "code_span": math.ceil((top + has_blanks * (top // 16 + 1)) / LANES) * LANES,
    }


def _has_room_for_codes(matrix: Any) -> bool:
    """A code for every cell is quicker, where that takes little more room than the entries."""
    return bool(matrix.shape[0] * matrix.shape[1] <= max(_FEW_CELLS, 4 * matrix.nnz))


def _compress_columns(matrix: Any) -> tuple[np.ndarray, dict[str, Any], Callable[..., np.ndarray]]:
    """The entries by column, their places, and a reader of a few columns with their zeros."""
    by_column = matrix.tocsc(copy=True)
    by_column.eliminate_zeros()
    values, starts = by_column.data, by_column.indptr.astype(np.int64)
    rows = by_column.indices.astype(np.int32, copy=False)

    def read(block: slice) -> np.ndarray:
        edges = starts[block.start : block.stop + 1]
        entries, places = slice(edges[0], edges[-1]), np.arange(len(edges) - 1) * matrix.shape[0]
        cells = np.zeros((len(places), matrix.shape[0]), values.dtype)
        cells.put(np.repeat(places, np.diff(edges)) + rows[entries], values[entries])
        return cells

    return values, {"entry_starts": starts, "entry_rows": rows}, read


def _pack_bits(cells: np.ndarray, zero: int, is_number: np.ndarray, threads: int) -> dict[str, Any]:
    """The fields for those of the `(columns, rows)` cells that are all `zero` or one more."""
    stride, first = math.ceil(cells.shape[1] / 32), cells[:, :LANES]
    is_bit = is_number & ((first == zero) | (first == zero + 1)).all(axis=1)
    if not is_bit.any():
        return {}
    bits = np.zeros((len(cells), 4 * stride), np.uint8)

    def pack(block: slice) -> None:
        is_one = cells[block] == zero + 1
        is_bit[block] &= (is_one | (cells[block] == zero)).all(axis=1)
        packed = np.packbits(is_one, axis=1, bitorder="little")
        bits[block, : packed.shape[1]] = packed

    parallel_map(pack, slices(len(cells), max(1, 4 * CELLS_PER_BLOCK // cells.shape[1])), threads)
    return {"is_bit": is_bit.view(np.uint8), "bits": bits.view(np.int32), "bit_stride": stride}


def _flat_by_row(matrix: np.ndarray, width: int, threads: int) -> np.ndarray:
    """Rows that start `width` cells apart, with the spare elements that vector loads need."""
    cells = aligned_zeros(len(matrix) * width + LANES, matrix.dtype)
    _copy_in_bands(matrix, cells[:-LANES].reshape(-1, width)[:, : matrix.shape[1]], threads)
    return cells


def _by_column(matrix: np.ndarray, threads: int) -> np.ndarray:
    if matrix.flags.f_contiguous:
        return matrix
    copy = np.empty(matrix.shape, matrix.dtype, order="F")
    _copy_in_bands(matrix, copy, threads)
    return copy


def _copy_in_bands(source: np.ndarray, target: np.ndarray, threads: int) -> None:
    """Between orders, a band at a time, so that both sides stay in the cache."""
    if len(source) < source.shape[1]:
        source, target = source.T, target.T
    bands = slices(len(source), max(256, CELLS_PER_BLOCK // source.shape[1]))
    parallel_map(lambda rows: np.copyto(target[rows], source[rows]), bands, threads)
