"""Two runs, as `cudahook diff` compares them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cudahook import _native
from cudahook._errors import CudahookWarning, warn
from cudahook._run import Folder, Json, Run, frame, in_notebook, json_of

if TYPE_CHECKING:
    import pandas as pd

SIDES = {"a": "before", "b": "after"}


def _cells(change: Json) -> Json:
    domain = change["domain"]
    cells = {"name": f"{domain}@{change['name']}" if domain else change["name"]}
    cells |= {f"count_{when}": change[side]["count"] for side, when in SIDES.items()}
    cells |= {f"ns_{when}": change[side]["gpu_ns"] for side, when in SIDES.items()}
    cells |= {key: change[key] for key in ("percent", "spread_ns", "verdict")}
    for counter in change["counters"]:
        cells |= {f"{counter['name']}_{when}": counter[side] for side, when in SIDES.items()}
    return cells


class Diff:
    """What changed from one run to another."""

    def __init__(self, before: Run, after: Run) -> None:
        self.before, self.after = before, after
        self.report = json_of("diff", "--json", before._path(), after._path())
        """All that `cudahook diff --json` says."""

    def _changes(self, key: str) -> pd.DataFrame:
        rows = [_cells(change) for change in self.report[key]]
        columns = list(dict.fromkeys(["name", *(column for row in rows for column in row)]))
        return frame((list(map(row.get, columns)) for row in rows), columns).set_index("name")

    @property
    def total(self) -> pd.DataFrame:
        return self._changes("totals")

    @property
    def kernels(self) -> pd.DataFrame:
        return self._changes("kernels")

    @property
    def ranges(self) -> pd.DataFrame:
        """NVTX ranges, among them PyTorch's operators ("op@...") and modules ("module@...")."""
        return self._changes("ranges")

    @property
    def findings(self) -> pd.DataFrame:
        """Each is "new", "gone" or "stays"."""
        keys = ["state", "kernel", "title", "evidence", "rule"]
        return frame(([it[key] for key in keys] for it in self.report["findings"]), keys)

    def html(self) -> str:
        return _native.text_of("diff", "--html", "-o", "-", self.before.folder, self.after.folder)

    def _repr_html_(self) -> str:
        return in_notebook(self.html())

    def __repr__(self) -> str:
        return _native.text_of("diff", self.before.folder, self.after.folder)


def diff(before: Run | Folder, after: Run | Folder) -> Diff:
    """Compares two runs, or run folders. It warns of what makes them hard to compare."""
    result = Diff(*(run if isinstance(run, Run) else Run(run) for run in (before, after)))
    for sentence in result.report["warnings"]:
        warn(sentence, CudahookWarning)
    return result
