"""Totals over a block, with no run folder."""

import ctypes
import functools
import threading
import weakref

from cudahook import _native, _turns
from cudahook._errors import Error, warn_unmeasured
from cudahook._values import Events, Values, join


class _Counter:
    def __init__(self, events: bytes) -> None:
        library = _native.library()
        self.handle = ctypes.c_void_p()
        _native.check(library.cudahook_counter_create(events, self.handle))
        weakref.finalize(self, library.cudahook_counter_destroy, self.handle).atexit = False
        self.names = [
            _native.decode(library.cudahook_counter_name(self.handle, index))
            for index in range(library.cudahook_counter_size(self.handle))
        ]
        self.values = (ctypes.c_double * len(self.names))()
        self.coverage = _native.Coverage()

    def stop(self) -> int:
        return int(_native.library().cudahook_counter_stop(self.handle, self.values, self.coverage))


@functools.lru_cache(maxsize=16)
def _counter_for(events: bytes, thread: int) -> _Counter:
    """A loop plans its events once."""
    return _Counter(events)


class Count:
    """What `count` gives. It can be entered again, and then starts from zero."""

    def __init__(self, events: bytes) -> None:
        self._events = events
        self._counter: _Counter | None = None
        self._total: Values | None = None
        self.measured = 0
        """The launches that the values cover."""
        self.unmeasured = 0
        """The launches that ran, but are missing from the values."""
        self.overhead_seconds = 0.0
        """How long cudahook held the program up."""

    def __enter__(self) -> "Count":
        _turns.attach()
        counter = _counter_for(self._events, threading.get_ident())
        with _native.stopping_if_interrupted(counter.stop):
            _native.check(_native.library().cudahook_counter_start(counter.handle))
        self._counter, self._total = counter, None
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        counter, self._counter = self._counter, None
        assert counter
        status, coverage = counter.stop(), counter.coverage
        if status and kind:
            return  # the block's own exception says more
        _native.check(status)
        self._total = Values(dict(zip(counter.names, counter.values)))
        self.measured, self.unmeasured = coverage.measured, coverage.unmeasured
        self.overhead_seconds = coverage.overhead_ns / 1e9
        if self.unmeasured and not kind:
            cause = _native.decode(coverage.cause)
            warn_unmeasured(self.unmeasured, self.measured + self.unmeasured, [cause])

    @property
    def total(self) -> Values:
        """Each event's value. Ratios are those of the summed counters."""
        if self._total is None:
            raise Error("the count has no values yet: read them after its `with` block")
        return self._total

    def __getitem__(self, event: str) -> float:
        return self.total[event]

    def __repr__(self) -> str:
        return f"<cudahook.Count {'with no values yet' if self._total is None else self._total}>"


def count(*events: Events) -> Count:
    """Counts events or groups over a `with` block, and gives only their totals.

    It covers the launches of all threads, except those that have a count of their own.
    """
    return Count(join(events))
