"""Totals by the name of their event, and lists of those names."""

from collections.abc import Iterable, Iterator, Mapping

from cudahook import _native

Events = str | Iterable[str]


def join(events: Iterable[Events]) -> bytes:
    lists = ([item] if isinstance(item, str) else item for item in events)
    return _native.encode(",".join(name for names in lists for name in names))


class Values(Mapping[str, float]):
    """`values["ipc"]` or `values.ipc`. A NaN is a value that is not known."""

    def __init__(self, values: Mapping[str, float]) -> None:
        self._values = dict(values)

    def __getitem__(self, event: str) -> float:
        return self._values[event]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, event: str) -> float:
        values: dict[str, float] = vars(self).get("_values", {})
        if event not in values:
            raise AttributeError(f"{event} is not among the events: {', '.join(values) or 'none'}")
        return values[event]

    def __repr__(self) -> str:
        return repr(self._values)
