"""What the package raises and warns of."""

import inspect
import warnings
from collections.abc import Iterable


class Error(RuntimeError):
    """The text names the cause and, where there is one, the remedy."""


class EventError(Error, ValueError):
    """An event, a group or an option is not known."""


class BusyError(Error):
    """Another tool holds CUPTI, or another process the GPU's counters."""


class CudahookWarning(UserWarning):
    """The values are not all that they seem."""


class UnmeasuredWarning(CudahookWarning):
    """Some launches are missing from the values."""


class EstimateWarning(CudahookWarning):
    """Some values are estimates."""


def warn(message: str, category: type[CudahookWarning]) -> None:
    """Blames the first line that is not the package's own."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def warn_unmeasured(count: int, of: int, causes: Iterable[str]) -> None:
    text = "; ".join(dict.fromkeys(causes))
    if "before the first CUDA call" in text:
        text += ". In Python, import cudahook before CUDA starts, and before other profilers run"
    warn(f"{count:,} of {of:,} launches are missing from the values: {text}", UnmeasuredWarning)
