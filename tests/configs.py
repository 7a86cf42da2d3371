"""Configs for tests that ask for the same ones many times. Hydra takes 0.1 s to compose each."""

import copy
import functools

from rgsn.cli.config import CONF, configure

MODELS = sorted(path.stem for path in CONF.glob("model/*.yaml"))
_composed = functools.cache(configure)


def configured(*overrides):
    """As `configure`, for options that name no file which a test writes."""
    return copy.deepcopy(_composed(overrides))
