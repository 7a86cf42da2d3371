"""One call in a second process, which imports what it needs while this one imports torch."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import Any


@contextmanager
def prepared(function: str, *modules: str) -> Iterator[Callable[[Any], Any]]:
    """Yields a stand-in for `function`, named as `module:name`, to call once with one argument.

    `modules` are those that the function would only import once it is called.
    If the other process fails in any way, the call is made here, so errors are raised as usual.
    """
    if "numpy" in sys.modules:  # the slow imports are over, and threads make a fork unsafe
        yield lambda argument: resolve_name(function)(argument)
        return
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(
        target=_serve, args=(function, modules, theirs, ours)
    )
    child.start()
    theirs.close()

    def call(argument: Any) -> Any:
        with suppress(EOFError, OSError):
            ours.send(argument)
            return ours.recv()
        return resolve_name(function)(argument)

    try:
        yield call
    finally:
        child.terminate()
        child.join()
        ours.close()


def _serve(
    function: str, modules: tuple[str, ...], connection: Connection, other_end: Connection
) -> None:
    other_end.close()  # or the parent's death would go unnoticed
    with suppress(Exception, KeyboardInterrupt):
        ready, *_ = map(resolve_name, [function, *modules])
        connection.send(ready(connection.recv()))
