"""The user's names for the nodes of one type."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    import pyarrow as pa


class Ids(NamedTuple):
    """Text in Arrow's layout, as tensors: compact, and stored without pickling.

    Ids that are integers, such as `dgl.NID`, are held in `offsets`, without `characters`.
    """

    offsets: Tensor  # int64 (nodes + 1,)
    characters: Tensor | None  # uint8, UTF-8

    @staticmethod
    def of(text: "pa.Array") -> "Ids":
        """From an Arrow array of text or of integers."""
        import pyarrow as pa  # the published data sets train without it

        if pa.types.is_integer(text.type):
            return Ids(torch.tensor(text.to_numpy()).long(), None)
        _, starts, data = text.cast("large_string").buffers()
        offsets = np.frombuffer(starts, np.int64)[text.offset :][: len(text) + 1]
        characters = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
        return Ids(torch.tensor(offsets - offsets[0]), torch.tensor(characters))

    def text(self) -> "pa.Array":
        """As the Arrow array that `of` was given."""
        import pyarrow as pa

        if self.characters is None:
            return pa.array(self.offsets.numpy())
        buffers = pa.py_buffer(self.offsets.numpy()), pa.py_buffer(self.characters.numpy())
        return pa.LargeStringArray.from_buffers(len(self.offsets) - 1, *buffers)
