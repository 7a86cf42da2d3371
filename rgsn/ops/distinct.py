"""Numbering the distinct nodes of a batch."""

import torch
from torch import Tensor

from rgsn.ops import cpu


def unique(ids: Tensor, bound: int, room: int | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Like `torch.unique`, for int32 ids below `bound` among padding of -1.

    Returns:
        The distinct ids in ascending order; each id's place among them (-1 for padding); and how
        many there are. With `room`, the first is padded to that length and no shape depends on
        the data. A count above `room` then means that the other two results are incomplete.
    """
    if room is None and ids.is_cpu:
        return cpu.distinct(ids, bound)
    # Ids are shifted by one so that padding has a cell of its own, which is never marked.
    cells = ids.long() + 1
    seen = ids.new_zeros(bound + 1).index_put((cells,), (ids >= 0).int())
    running = seen.cumsum(0, dtype=torch.int32)
    count, places = running[-1], running[cells] - 1
    if room is None:
        room = int(count)
    places = torch.where(places < room, places, -1)
    kept = ids.new_full((room + 1,), -1).index_put((places.long() + 1,), ids)
    return kept[1:], places, count
