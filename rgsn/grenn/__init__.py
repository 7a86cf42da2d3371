"""Graph rewriting neural networks (Machowczyk and Heckel, 2023), as rules on `rgsn.rewrite`."""

from typing import TYPE_CHECKING

from rgsn import lazy

if TYPE_CHECKING:
    from rgsn.grenn.inputs import Columns as Columns
    from rgsn.grenn.inputs import File as File
    from rgsn.grenn.layers import LayerRules as LayerRules
    from rgsn.grenn.offsets import Shrinkage as Shrinkage
    from rgsn.grenn.recommender import Recommender as Recommender

HOMES = {
    "Columns": "inputs",
    "File": "inputs",
    "LayerRules": "layers",
    "Recommender": "recommender",
    "Shrinkage": "offsets",
}
__all__, __getattr__ = list(HOMES), lazy.on_first_use(__name__, HOMES)
