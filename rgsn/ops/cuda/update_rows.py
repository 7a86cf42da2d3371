"""The pieces of steps 2 to 4 that the kernels of `cuda.update` share. Each works on a tile."""

import triton
import triton.language as tl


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
def inverse(length: tl.tensor, MIN_NORM: tl.constexpr) -> tl.tensor:
    """1 / length, but 0 for a zero row."""
    return (length > 0).to(length.dtype) / tl.maximum(length, MIN_NORM)


@triton.jit
def load_message(
    cells: tl.tensor, inside: tl.tensor, UNIT: tl.constexpr, MIN_NORM: tl.constexpr
) -> tl.tensor:
    """One relation's g_r."""
    message = tl.load(cells, mask=inside, other=0)
    if UNIT:
        message *= inverse(norms(message), MIN_NORM)
    return message


@triton.jit
def sim(p: tl.tensor, COUNT: tl.constexpr, RELATIONS: tl.constexpr, EPS: tl.constexpr) -> tl.tensor:
    """`nn.Sim`: β, then the q and the cosines that its gradient needs."""
    q = tl.sum(p, 0)[None, :] / RELATIONS
    cosines = dots(p, q) / ((norms(p) + EPS) * (norms(q) + EPS))
    beta = tl.where(tl.arange(0, p.shape[0])[:, None] < COUNT, tl.exp(cosines), 0)
    return beta / (tl.sum(beta) + (RELATIONS - COUNT)), q, cosines


@triton.jit
def sim_backward(
    beta_grad: tl.tensor,
    p: tl.tensor,
    COUNT: tl.constexpr,
    RELATIONS: tl.constexpr,
    EPS: tl.constexpr,
) -> tl.tensor:
    """β, and the gradient of the p_r."""
    beta, q, cosines = sim(p, COUNT, RELATIONS, EPS)
    pull, p_length, q_length = beta * (beta_grad - tl.sum(beta * beta_grad)), norms(p), norms(q)
    across = pull / ((p_length + EPS) * (q_length + EPS))
    p_grad = across * q - pull * cosines * p * inverse(p_length, 1e-30) / (p_length + EPS)
    q_grad = across * p - pull * cosines * q * inverse(q_length, 1e-30) / (q_length + EPS)
    return beta, p_grad + tl.sum(q_grad, 0)[None, :] / RELATIONS


@triton.jit
def standardize(
    x: tl.tensor, inside: tl.tensor, WIDTH: tl.constexpr, EPS: tl.constexpr
) -> tl.tensor:
    """LayerNorm without its gain and bias, and the factor that it scaled each row by."""
    centred = tl.where(inside, x - tl.sum(x, 1)[:, None] / WIDTH, 0)
    factor = 1 / tl.sqrt(dots(centred, centred) / WIDTH + EPS)
    return centred * factor, factor
