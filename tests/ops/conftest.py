import pytest


@pytest.fixture(autouse=True)
def two_threads(threads):
    """The kernels share their rows out among threads, so one would hide a race."""
    threads(2)
