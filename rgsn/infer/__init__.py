"""Predictions of a trained network."""

from rgsn.infer.batched import infer_batched
from rgsn.infer.layerwise import Inference, infer
from rgsn.infer.sampled import infer_sampled

__all__ = ["Inference", "infer", "infer_batched", "infer_sampled"]
