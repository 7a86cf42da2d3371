"""The user's names for the nodes of one type."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    import pyarrow as pa


class Ids(NamedTuple):
    """Arrow's layout for text, as tensors: compact, and stored without pickling."""

    offsets: Tensor  # int64 (nodes + 1,)
    characters: Tensor  # uint8, UTF-8

    @staticmethod
    def of(text: "pa.Array") -> "Ids":
        _, starts, data = text.cast("large_string").buffers()
        offsets = np.frombuffer(starts, np.int64)[text.offset :][: len(text) + 1]
        characters = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
        return Ids(torch.tensor(offsets - offsets[0]), torch.tensor(characters))

    def text(self) -> "pa.Array":
        import pyarrow as pa  # the published data sets train without it

        buffers = [pa.py_buffer(part.numpy()) for part in self]
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *buffers)
