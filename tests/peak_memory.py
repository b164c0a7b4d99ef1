"""The most memory that Python and NumPy hold during a call."""

import tracemalloc


def traced(call, *arguments):
    """Return a call's result and its peak in bytes. Compilation counts, unless it is done."""
    tracemalloc.start()
    try:
        return call(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
