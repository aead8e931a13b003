"""CUPTI has one subscriber. This takes that place early, and gives it to other profilers."""

import contextlib
import functools
import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from cudahook import _native
from cudahook._errors import BusyError, CudahookWarning, Error, warn

# The functions in which other profilers subscribe, by module, and whose they are.
STARTS = {
    "torch.autograd.profiler": ("_prepare_profiler", "torch.profiler"),
    "jax._src.profiler": ("start_trace", "jax.profiler"),
    "jax.profiler": ("start_trace", "jax.profiler"),
}

REMEDY = "restart the process, and use cudahook before that profiler or without it"

# PyTorch keeps CUPTI for good. JAX resets it, as PyTorch does under TEARDOWN_CUPTI=1, and after a
# reset kernels have gone unrecorded and the process has hung at its exit.
_have_run: list[str] = []


def detach() -> None:
    """Gives up CUPTI and the GPU's counters, for another tool or process.

    The next `profile` or `count` attaches again, knowing nothing of the memory allocated so far.
    """
    _native.check(_native.library().cudahook_detach())


def _is_under_another_tool() -> bool:
    """Nsight and compute-sanitizer get into a program through such variables."""
    return any("_INJECTION" in key and "libcudahook" not in it for key, it in os.environ.items())


def _give_way_in(module: ModuleType) -> None:
    name, profiler = STARTS[module.__name__]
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
        if not _native.is_under_the_command() and profiler not in _have_run:
            _have_run.append(profiler)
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
                if module.__name__ == name and hasattr(module, STARTS[name][0]):
                    _give_way_in(module)

            spec.loader.exec_module = execute_and_give_way  # type: ignore[method-assign]
        return spec


@functools.cache
def watch_other_profilers() -> None:
    for name, (function, _) in STARTS.items():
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


def attach() -> None:
    library = _native.library()
    watch_other_profilers()
    if _have_run:
        raise BusyError(f"{_have_run[0]} has taken CUPTI, and cannot safely give it back: {REMEDY}")
    try:
        _native.check(library.cudahook_attach())
    except BusyError as error:
        if "torch" not in sys.modules or "another tool is it" not in str(error):
            raise
        raise BusyError(
            f"CUPTI takes one subscriber, and a profiler that gave no name is it. If torch.profiler "
            f"has run, it keeps that place for good: {REMEDY}"
        ) from None
