"""Gives PyTorch's launches their operators and modules. PyTorch is never imported here."""

import contextlib
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cudahook import _native


def _unwrapped(module: Any) -> Any:
    """What torch.compile was given."""
    return getattr(module, "_orig_mod", module)


class _Stack(threading.local):
    def __init__(self) -> None:
        self.entered: list[object] = []


class Modules:
    """Tells the library where each module, and each optimizer's step, begins and ends."""

    def __init__(self, torch: Any, model: Any) -> None:
        self._is_compiling = torch.compiler.is_compiling
        self._next_node = torch.autograd._get_sequence_nr
        self._library = _native.library()
        self._thread = threading.get_ident()
        self._stack = _Stack()
        self._names: dict[int, tuple[bytes, object]] = {}  # holding it keeps its id its own
        self._roots = Counter[str]()
        if model is not None:
            self._name_tree(model, is_main=True)

    def _name_tree(self, root: Any, is_main: bool = False) -> None:
        title = type(_unwrapped(root)).__name__
        members = list(root.named_modules()) if hasattr(root, "named_modules") else [("", root)]
        # A loss function is often made anew for each step.
        self._roots[title] += len(members) > 1
        if self._roots[title] > 1:
            title += f"#{self._roots[title]}"
        for path, member in members:
            parts = [part for part in path.split(".") if part not in ("", "_orig_mod")]
            name = ".".join(parts if is_main and parts else [title, *parts])
            self._names.setdefault(id(member), (name.encode(errors="replace"), member))

    def _sequence(self) -> int:
        return int(self._next_node()) if threading.get_ident() == self._thread else -1

    def enter(self, module: object, *rest: object) -> None:
        if self._is_compiling():
            return
        if id(module) not in self._names:
            if self._stack.entered:
                return  # made on the fly, so it counts as part of its caller
            self._name_tree(module)
        self._stack.entered.append(id(module))
        self._library.cudahook_module_enter(self._names[id(module)][0], self._sequence())

    def leave(self, module: object, *rest: object) -> None:
        if self._is_compiling():
            return
        entered = self._stack.entered
        # An exception may have skipped the ends of those inside it.
        while id(module) in entered and self._leave_one() != id(module):
            pass

    def _leave_one(self) -> object:
        self._library.cudahook_module_leave(self._sequence())
        return self._stack.entered.pop()

    def leave_all(self) -> None:
        while self._stack.entered:
            self._leave_one()


@contextlib.contextmanager
def follow_modules(torch: Any, model: Any) -> Iterator[None]:
    """Hooks on single modules would turn off PyTorch's fused paths, and so change results."""
    modules = Modules(torch, model)
    layers, optimizers = torch.nn.modules.module, sys.modules["torch.optim.optimizer"]
    warnings.filterwarnings("ignore", r"Using `torch\.compile\(module\)` when there are global")
    with (
        layers.register_module_forward_pre_hook(modules.enter),
        layers.register_module_forward_hook(modules.leave, always_call=True),
        optimizers.register_optimizer_step_pre_hook(modules.enter),
        optimizers.register_optimizer_step_post_hook(modules.leave),
    ):
        try:
            yield
        finally:
            modules.leave_all()


@contextlib.contextmanager
def labels(model: Any) -> Iterator[None]:
    torch = sys.modules.get("torch")
    if not torch or not torch.cuda.is_available():
        yield
        return
    # The program may have turned the operators' ranges on itself.
    operators = torch.autograd.profiler.emit_nvtx(enabled=not torch.autograd._profiler_enabled())
    with operators, follow_modules(torch, model):
        yield
