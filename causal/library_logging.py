"""Suppression of the log records and warnings that pgmpy, causal-learn and DoWhy emit."""

import logging
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def silence_libraries() -> Iterator[None]:
    """Disable logging, warnings and NumPy's floating-point errors inside the block.

    The state of `random` is restored afterwards, because importing pgmpy draws from it.
    """
    previous_level, random_state = logging.root.manager.disable, random.getstate()
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        logging.disable(previous_level)
        random.setstate(random_state)
