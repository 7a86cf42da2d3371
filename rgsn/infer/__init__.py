"""Predictions from full neighbourhoods."""

from rgsn.infer.batched import infer_batched
from rgsn.infer.layerwise import Inference, infer

__all__ = ["Inference", "infer", "infer_batched"]
