"""CUPTI has one subscriber. This takes that place early, and gives it to other profilers."""

import contextlib
import functools
import importlib.abc
import importlib.util
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from cudahook import _native
from cudahook._errors import BusyError, CudahookWarning, Error, warn

# The functions in which other profilers subscribe, by module.
STARTS = {
    "torch.autograd.profiler": "_prepare_profiler",
    "jax._src.profiler": "start_trace",
    "jax.profiler": "start_trace",
}

TORCH_HOLDS_CUPTI = (
    "CUPTI takes one subscriber, and torch.profiler keeps that place from its first use on: use "
    "cudahook first, or in another process. To take turns, set TEARDOWN_CUPTI=1 before "
    "torch.profiler runs, and end it before cudahook starts"
)


def detach() -> None:
    """Gives up CUPTI and the GPU's counters, for another tool or process.

    The next `profile` or `count` attaches again, knowing nothing of the memory allocated so far.
    """
    _native.check(_native.library().cudahook_detach())


def _is_under_another_tool() -> bool:
    """Nsight and compute-sanitizer get into a program through such variables."""
    return any("_INJECTION" in key and "libcudahook" not in it for key, it in os.environ.items())


def _give_way_in(module: ModuleType) -> None:
    name = STARTS[module.__name__]
    start: Callable[..., Any] = getattr(module, name)
    process = os.getpid()

    @functools.wraps(start)
    def detach_and_start(*arguments: Any, **options: Any) -> Any:
        if _native.is_under_the_command():
            warn("`cudahook run` holds CUPTI, so this profiler sees no GPU work", CudahookWarning)
        elif os.getpid() == process:
            detach()
        else:
            with contextlib.suppress(Error):  # a forked worker may have no use of the GPU
                detach()
        return start(*arguments, **options)

    setattr(module, name, detach_and_start)


class _Watcher(importlib.abc.MetaPathFinder):
    """Reaches the modules of STARTS that are imported after us."""

    def __init__(self) -> None:
        self.awaited = set(STARTS) - set(sys.modules)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.awaited:
            return None
        self.awaited.remove(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.awaited.add(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_give_way(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and hasattr(module, STARTS[name]):
                    _give_way_in(module)

            spec.loader.exec_module = execute_and_give_way  # type: ignore[method-assign]
        return spec


@functools.cache
def watch_other_profilers() -> None:
    for name, function in STARTS.items():
        if hasattr(sys.modules.get(name), function):
            _give_way_in(sys.modules[name])
    sys.meta_path.insert(0, _Watcher())


def attach_early() -> None:
    """A failure waits for the first use: reading runs needs no driver and no CUPTI."""
    if os.environ.get("PAPI_CUDAHOOK_ATTACH", "").lower() == "event":
        return
    with contextlib.suppress(Error):
        library = _native.library()
        watch_other_profilers()
        if not _is_under_another_tool():
            library.cudahook_attach_at_start()


def _tries() -> Iterator[None]:
    """torch.profiler lets go at a CUDA call that comes a little after its end."""
    yield
    torch = sys.modules.get("torch")
    for _ in range(50 if torch and os.environ.get("TEARDOWN_CUPTI") == "1" else 0):
        time.sleep(0.01)
        torch.cuda.synchronize()  # type: ignore[union-attr]
        yield


def attach() -> None:
    library = _native.library()
    watch_other_profilers()
    for _ in _tries():
        status = library.cudahook_attach()
        if _native.ERRORS.get(status) is not BusyError:
            return _native.check(status)
    if "torch" in sys.modules and not _is_under_another_tool():
        raise BusyError(TORCH_HOLDS_CUPTI)
    _native.check(status)
