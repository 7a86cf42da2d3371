"""Using a trained network, in the user's ids and class names."""

from typing import TYPE_CHECKING

from rgsn import lazy

if TYPE_CHECKING:
    from rgsn.predictor.links import LinkPredictor as LinkPredictor
    from rgsn.predictor.predictor import Predictor as Predictor
    from rgsn.predictor.timed import TimedPredictor as TimedPredictor

HOMES = {"LinkPredictor": "links", "Predictor": "predictor", "TimedPredictor": "timed"}
__all__, __getattr__ = list(HOMES), lazy.on_first_use(__name__, HOMES)
