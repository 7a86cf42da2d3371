"""torch's linear layer, on `ops.linear`."""

from torch import Tensor, nn

from rgsn import ops


class Linear(nn.Linear):
    """`nn.Linear`, on the faster `ops.linear`."""

    def forward(self, x: ops.Rows) -> Tensor:
        return ops.linear(x, self.weight, self.bias)
