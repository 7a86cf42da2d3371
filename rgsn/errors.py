"""Errors whose message is all that a user needs: the command line shows no traceback for them."""


class RgsnError(Exception):
    """Something the user can put right."""


class SettingError(RgsnError, ValueError):
    """An option is unknown or has a value that cannot work."""


class DataError(RgsnError):
    """A data set, record or checkpoint is missing, damaged or not what it claims to be."""


class DivergenceError(RgsnError):
    """The loss is no longer a finite number."""
