"""What the row-wise kernels share. Each helper works on a tile: some rows of a matrix."""

import triton
import triton.language as tl

from rgsn.ops import rowwise

TILE = 1024  # values that one program holds of each matrix
MIN_NORM = tl.constexpr(rowwise.MIN_NORM)


def tiling(rows: int, width: int) -> tuple[int, dict[str, int]]:
    """Returns the number of programs for a matrix of this shape, and their tile's shape."""
    columns = triton.next_power_of_2(width)
    tile = {"ROWS": max(TILE // columns, 1), "WIDTH": width, "COLUMNS": columns}
    return triton.cdiv(rows, tile["ROWS"]), tile


@triton.jit
def tile_of(
    first: tl.tensor,
    rows: tl.tensor,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """The cells of `ROWS` rows of a (rows, WIDTH) matrix from `first` on, and which ones exist."""
    row, columns = first + tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return row * WIDTH + columns, (row < rows) & (columns < WIDTH)


@triton.jit
def load_rows(
    matrix: tl.tensor,
    rows: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """A whole small matrix, padded with zeros."""
    cells, inside = tile_of(0, rows, ROWS, WIDTH, COLUMNS)
    return tl.load(matrix + cells, mask=inside, other=0)


@triton.jit
def store_sum(row: tl.tensor, tile: tl.tensor, WIDTH: tl.constexpr) -> None:
    """Stores the sum of a tile's rows."""
    columns = tl.arange(0, tile.shape[1])
    tl.store(row + columns, tl.sum(tile, 0), mask=columns < WIDTH)


@triton.jit
def row_of(tile: tl.tensor, row: tl.tensor) -> tl.tensor:
    return tl.sum(tl.where(tl.arange(0, tile.shape[0])[:, None] == row, tile, 0), 0)[None, :]


@triton.jit
def dots(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.sum(a * b, 1)[:, None]


@triton.jit
def norms(x: tl.tensor) -> tl.tensor:
    return tl.sqrt(dots(x, x))


@triton.jit
def inverse(length: tl.tensor) -> tl.tensor:
    """1 / length, but 0 for a zero row."""
    return (length > 0).to(length.dtype) / tl.maximum(length, MIN_NORM)


@triton.jit
def standardize(
    x: tl.tensor, inside: tl.tensor, WIDTH: tl.constexpr, EPS: tl.constexpr
) -> tl.tensor:
    """LayerNorm without its gain and bias, and the factor that it scaled each row by."""
    centred = tl.where(inside, x - tl.sum(x, 1)[:, None] / WIDTH, 0)
    factor = 1 / tl.sqrt(dots(centred, centred) / WIDTH + EPS)
    return centred * factor, factor


@triton.jit
def standardize_backward(
    grad: tl.tensor, standard: tl.tensor, factor: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    return (grad - (tl.sum(grad, 1)[:, None] + standard * dots(grad, standard)) / WIDTH) * factor
