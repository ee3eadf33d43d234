"""Keeping the garbage collector out of a drawing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """A large drawing makes so many short-lived objects that it sets off full collections.

    Each of those walks the whole kernel, and together they take as long as the drawing itself.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
