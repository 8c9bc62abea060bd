"""What each effort allows the neural models, in optimiser steps and never in seconds.

A limit in seconds would make the rows depend on the machine's load.
"""

from gatekeeper.core.request import Effort

MOST_CODES: dict[Effort, int] = {"quick": 20, "standard": 32, "full": 1_000}


def steps_for(most: int, rows: int, width: int) -> int:
    """Below `most` for a small table, which needs fewer, and a wide one, where each costs more."""
    by_rows = min(max((rows / 26_000) ** 0.5, 0.33), 1)
    by_width = min((120 / width) ** 0.5, 1)
    return max(round(most * by_rows * by_width), 1)
