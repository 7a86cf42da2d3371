"""Graph rewriting neural networks (Machowczyk and Heckel, 2023), as rules on `rgsn.rewrite`."""

from rgsn.grenn.inputs import Columns, File
from rgsn.grenn.layers import LayerRules
from rgsn.grenn.offsets import Shrinkage
from rgsn.grenn.recommender import Recommender

__all__ = ["Columns", "File", "LayerRules", "Recommender", "Shrinkage"]
