"""What a network asks of each of its layers."""

from collections.abc import Mapping

from torch import Tensor, nn

from rgsn.graph import Block

Weights = Mapping[str, Tensor]  # for each node type, the weights of its incoming relations


class Layer(nn.Module):
    """Maps a block's input rows to its targets' outputs, each as a matrix for each node type.

    A new layer sets `out_width` and writes `forward`. It then trains, predicts, explains and
    updates. The rest only opens shortcuts.
    """

    out_width: int
    # Whether `forward`, given the `weights`, is exact on a block that holds only some targets
    # with their edges. Predictions for a few nodes and explanations then stay near those nodes.
    local = False
    weighted = False  # whether it has relation weights, which are statistics of all its targets
    capturable = False  # whether no shape depends on the data, so a GPU can replay the step
    reads_scaled = False  # whether its input may come as `ops.Scaled`

    def forward(
        self, block: Block, x: Mapping[str, Tensor], weights: Weights | None = None
    ) -> dict[str, Tensor]:
        """(inputs, in_width) for each type → (targets, out_width) for each type."""
        raise NotImplementedError

    def infer(
        self,
        block: Block,
        x: Mapping[str, Tensor],
        wanted: Tensor | None,
        weights: dict[str, Tensor],
    ) -> dict[str, Tensor]:
        """`forward` on a whole graph, without gradients. Override it to work in chunks.

        Args:
            wanted: in the last layer, the targets whose outputs are needed; None for all.
            weights: the relation weights. Those that it lacks are computed and added to it.
        """
        out = self(block, x)
        return out if wanted is None else {name: rows[wanted] for name, rows in out.items()}

    def weight_names(self, node_type: str) -> list[str]:
        """What each of that type's relation weights belongs to."""
        return []
