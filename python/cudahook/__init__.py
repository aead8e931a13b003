"""NVIDIA GPU counters for a block of Python, as DataFrames.

    import cudahook

    with cudahook.profile("roofline", model=model) as p:
        step()
    p.by("op")

Import it before the first CUDA call if you can: that lets a program with several threads be
replayed. Importing does not start CUDA.
"""

from cudahook import _turns
from cudahook._count import Count, count
from cudahook._diff import Diff, diff
from cudahook._errors import (
    BusyError,
    CudahookWarning,
    Error,
    EstimateWarning,
    EventError,
    UnmeasuredWarning,
)
from cudahook._profile import Profile, profile
from cudahook._run import Run, Total, load
from cudahook._turns import detach

__all__ = [
    "BusyError",
    "Count",
    "CudahookWarning",
    "Diff",
    "Error",
    "EstimateWarning",
    "EventError",
    "Profile",
    "Run",
    "Total",
    "UnmeasuredWarning",
    "count",
    "detach",
    "diff",
    "load",
    "profile",
]

_turns.attach_early()
