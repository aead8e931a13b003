"""A run that is recorded from a `with` block."""

import contextlib
import ctypes
import os
import shutil
import tempfile
import weakref
from pathlib import Path

from cudahook import _native, _torch, _turns
from cudahook._errors import Error
from cudahook._run import Folder, Run
from cudahook._values import Events, join


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # and not a data loader's worker
        shutil.rmtree(folder, ignore_errors=True)


class Profile(Run):
    """What `profile` gives. After its `with` block it is a `Run`."""

    def __init__(
        self,
        events: bytes,
        options: list[bytes],
        folder: Folder | None,
        labels: contextlib.AbstractContextManager[None],
    ) -> None:
        super().__init__(folder if folder is not None else tempfile.mkdtemp(prefix="cudahook-"))
        if folder is None:
            weakref.finalize(self, _remove, self.folder, os.getpid())
        self._events, self._options, self._labels = events, options, labels
        self._has_started = self._has_ended = False

    def __enter__(self) -> "Profile":
        if self._has_started:
            raise Error("a profile records once: call cudahook.profile() again")
        _turns.attach()
        options = (ctypes.c_char_p * (len(self._options) + 1))(*self._options)
        library, folder = _native.library(), _native.encode(self.folder)
        self._has_started = True
        with contextlib.ExitStack() as undo:
            undo.enter_context(self._labels)
            with _native.stopping_if_interrupted(library.cudahook_profile_stop):
                _native.check(library.cudahook_profile_start(folder, self._events, options))
            self._undo = undo.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        with self._undo:
            self._has_ended = True
            status = _native.library().cudahook_profile_stop()
            if not kind:  # whose own exception says more
                _native.check(status)
        del self._labels, self._undo  # they hold the model
        if not kind:
            self._warn()

    def _path(self) -> Path:
        if not self._has_ended:
            raise Error("the profile has no values yet: read them after its `with` block")
        return self.folder

    def __repr__(self) -> str:
        return super().__repr__() if self._has_ended else "<cudahook.Profile with no values yet>"


def profile(
    *events: Events,
    model: object = None,
    folder: Folder | None = None,
    labels: bool = True,
    method: str | None = None,
    kernel: str | None = None,
    per_class: int | None = None,
) -> Profile:
    """Records each launch of a `with` block, from all threads.

    Args:
        events: names of events or groups. With none, it only traces.
        model: a torch.nn.Module, whose parts then have the names of its `named_modules()`.
        folder: where to keep the run. By default it lasts as long as the result.
        labels: whether PyTorch's launches get their operators and modules.
        method, kernel, per_class: as `--method`, `--kernel` and `--per-class` of `cudahook run`.
    """
    if model is not None and not hasattr(model, "named_modules"):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    given = {"method": method, "kernel": kernel, "per-class": per_class}
    options = [_native.encode(f"{name}={it}") for name, it in given.items() if it is not None]
    labelling = _torch.labels(model) if labels else contextlib.nullcontext()
    return Profile(join(events), options, folder, labelling)
