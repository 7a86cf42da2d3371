"""GCN (Kipf and Welling, 2017), which with several hops a layer is SGC (Wu et al., 2019)."""

from collections.abc import Mapping

from torch import Tensor

from rgsn import ops
from rgsn.graph import Block
from rgsn.nn.base import Layer, Weights
from rgsn.nn.linear import Linear


class GcnLayer(Layer):
    """Â^hops X W + b, where the edges' weights are Â. The sums run on the narrower side of W."""

    def __init__(self, in_width: int, out_width: int, hops: int) -> None:
        super().__init__()
        self.out_width, self.hops, self.linear = out_width, hops, Linear(in_width, out_width)

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        (name,), narrows = block.sizes, self.out_width < self.linear.in_features
        h = ops.linear(x[name], self.linear.weight) if narrows else x[name]
        for _ in range(self.hops):
            (h,) = ops.spmm(h, list(block.edges.values()), mean=False)
        return {name: h + self.linear.bias if narrows else self.linear(h)}
