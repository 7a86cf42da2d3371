"""Using a trained network, in the user's ids and class names."""

from rgsn.predictor.links import LinkPredictor
from rgsn.predictor.predictor import Predictor
from rgsn.predictor.timed import TimedPredictor

__all__ = ["LinkPredictor", "Predictor", "TimedPredictor"]
