"""A run folder, as the command reads and analyses it."""

from __future__ import annotations

import html
import json
import math
import os
import shutil
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from cudahook import _native
from cudahook._errors import CudahookWarning, Error, EstimateWarning, warn, warn_unmeasured
from cudahook._values import Values

if TYPE_CHECKING:
    import pandas as pd

Folder = str | os.PathLike[str]
Json = dict[str, Any]
Grouping = Literal["kernel", "function", "op", "module", "range", "line"]

# The events that count the flops of each of the device's peaks.
TENSOR_FLOPS = {
    f"tensor_{kind}": f"flop_count_tensor_{kind}"
    for kind in ("fp64", "tf32", "bf16", "fp16", "fp8")
}
OTHER_FLOPS = {"fp64": "flop_count_dp", "fp32": "flop_count_sp", "fp16": "flop_count_hp"}

# Notebooks keep their output, and a browser gives up on a long timeline in a frame.
NOTEBOOK_RECORDS = 100_000


def json_of(*arguments: object) -> Json:
    parsed: Json = json.loads(_native.text_of(*arguments))
    return parsed


def frame(rows: Iterable[Sequence[Any]], columns: Sequence[str]) -> pd.DataFrame:
    from cudahook import _tables

    return _tables.frame(rows, columns)


def in_notebook(page: str) -> str:
    """The page has styles and scripts of its own, which must not meet the notebook's."""
    return (
        f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(page)}" '
        'style="width: 100%; height: 75vh; min-height: 600px; border: 0"></iframe>'
    )


def _stats_of(tally: Json) -> Json:
    """An estimate for all the launches comes before a sum over some of them."""
    return {name: tally["estimates"].get(name, it) or {} for name, it in tally["events"].items()}


def _values_of(tally: Json) -> dict[str, float]:
    values = {name: it.get("value") for name, it in _stats_of(tally).items()}
    return {name: math.nan if value is None else value for name, value in values.items()}


def _marked(tally: Json, mark: str) -> list[str]:
    return [name for name, it in _stats_of(tally).items() if it.get(mark)]


class Total(Values):
    """Each event over the whole run. Ratios are those of the summed counters."""

    def __init__(self, run: Run, report: Json) -> None:
        total = report["total"]
        super().__init__(_values_of(total))
        self._run, self._devices = run, report["devices"]
        self.launches: int = total["launches"]
        self.measured: int = total["measured"]
        """The launches that were counted."""
        self.estimates = _marked(total, "estimate")
        """The events whose values are estimates."""
        self.partial = _marked(total, "partial")
        """The events whose values leave launches out."""
        self.gpu_seconds: float = (total["gpu_time"]["total_ns"] or 0) / 1e9
        """The kernels' durations, summed."""
        wall = report["wall"]
        self.seconds: float = math.nan if wall["lacks_work"] else wall["total_ns"] / 1e9
        """A profile's block, or else the GPU's first work to its last, without cudahook's time."""
        for it in report["ranges"]:
            is_block = (it["domain"], it["name"]) == ("cudahook", "profile")
            if is_block and it["launches"] == self.launches and it["net_host_time"]["count"]:
                self.seconds = it["net_host_time"]["total_ns"] / 1e9

    def __repr__(self) -> str:
        own = {name: getattr(self, name) for name in ("launches", "gpu_seconds", "seconds")}
        return "\n".join(f"{value:>14.6g}  {name}" for name, value in (own | dict(self)).items())

    @property
    def mfu(self) -> float:
        """The counted flops over what the GPU's dense peak allows in `seconds`, from 0 to 1."""
        return self.mfu_in(self.seconds)

    def mfu_in(self, seconds: float) -> float:
        """The same for a time of your own, such as that of a step that was not profiled."""
        counted = {peak: self[name] for peak, name in TENSOR_FLOPS.items() if name in self}
        if not counted:
            raise Error("mfu needs tensor flops by type: count the group 'flops' or 'roofline'")
        if not any(counted.values()):
            counted = {peak: self[name] for peak, name in OTHER_FLOPS.items() if name in self}
        is_partial = {*TENSOR_FLOPS.values(), *OTHER_FLOPS.values()}.intersection(self.partial)
        if is_partial or len(self._devices) != 1 or not seconds > 0:
            warn("mfu needs every launch measured and timed, on one kind of GPU", CudahookWarning)
            return math.nan
        peaks = self._devices[0]["peak_flops_per_second"]
        at_peak = sum(flops / (peaks[peak] or math.nan) for peak, flops in counted.items() if flops)
        # The time is summed over processes already.
        used = self._run.kernels[["host", "pid", "device"]].drop_duplicates()
        return float(at_peak / seconds * len(used[["host", "pid"]].drop_duplicates()) / len(used))


class Run:
    """A run folder. Each table is read when it is first used."""

    def __init__(self, folder: Folder) -> None:
        self.folder = Path(folder).absolute()

    def _path(self) -> Path:
        return self.folder

    @cached_property
    def _summary(self) -> Json:
        return json_of("report", "--json", "--top", 50, self._path())

    @cached_property
    def report(self) -> Json:
        """All that `cudahook report --json` says."""
        return json_of("report", "--json", self._path())

    def _warn(self) -> None:
        report, total = self._summary, self._summary["total"]
        if total["unmeasured"]:
            causes = (it["message"] for it in report["unmeasured"])
            warn_unmeasured(total["unmeasured"], total["launches"], causes)
        if _marked(total, "estimate"):
            text = "some launches stand for others of their class, so totals are estimates"
            warn(f"{text}: `total.estimates` names them", EstimateWarning)
        if not report["complete"]:
            warn(" ".join(report["warnings"]), CudahookWarning)

    def table(self, name: str) -> pd.DataFrame:
        """A table of `cudahook export`, such as "copies", "ranges" or "calls"."""
        from cudahook import _tables

        with _native.output_of("export", "--format", "csv", "--table", name, self._path()) as csv:
            return _tables.read_csv(csv)

    @cached_property
    def kernels(self) -> pd.DataFrame:
        """A row for each launch, with a column for each event."""
        return self.table("kernels")

    @property
    def total(self) -> Total:
        return Total(self, self._summary)

    def by(self, what: Grouping, depth: int | None = None) -> pd.DataFrame:
        """The launches added up, the longest first. Ratios are those of the summed counters.

        A launch has one op and one module, the innermost, but is in every range around it. With a
        depth, modules whose names agree in that many parts are joined.
        """
        if what not in get_args(Grouping):
            raise Error(f"by() takes one of {', '.join(get_args(Grouping))}, not {what!r}")
        arguments = ["--by", what] + ([] if depth is None else ["--depth", str(depth)])
        report = json_of("report", "--json", *arguments, self._path())
        whole = report["total"]["gpu_time"]["total_ns"] or math.nan
        rows = []
        for it in report[f"{what}s"]:
            name = it.get("short_name", it["name"])
            ns = it["gpu_time"]["total_ns"]
            rows.append(
                [f"{it['domain']}@{name}" if it.get("domain") else name]
                + [it["launches"], it["measured"], ns, ns and ns / whole]
                + [*_values_of(it).values(), it["counted_by"], bool(_marked(it, "estimate"))]
            )
        columns = ["launches", "measured", "duration_ns", "share", *report["total"]["events"]]
        return frame(rows, [what, *columns, "method", "estimate"]).set_index(what)

    @property
    def unmeasured(self) -> pd.DataFrame:
        """The launches that have no values, by kernel and cause."""
        rows = ((it["subject"], it["count"], it["message"]) for it in self.report["unmeasured"])
        return frame(rows, ["kernel", "launches", "cause"])

    @property
    def findings(self) -> pd.DataFrame:
        """What to fix, with the most time at stake first."""
        names = {it["id"]: it["short_name"] for it in self.report["kernels"]}
        keys = ["title", "stake_ns", "stake_share", "evidence", "advice", "rule"]
        findings = self.report["findings"]
        rows = ([names.get(it["kernel"]), *(it[key] for key in keys)] for it in findings)
        return frame(rows, ["kernel", *keys])

    def save(self, folder: Folder) -> None:
        """Copies the run to a new folder, for `load` or the command."""
        shutil.copytree(self._path(), folder)

    def html(self) -> str:
        """The report, as one page that works offline."""
        return _native.text_of("report", "--html", "-o", "-", self._path())

    def _repr_html_(self) -> str:
        limit = "--timeline-limit", NOTEBOOK_RECORDS
        return in_notebook(_native.text_of("report", "--html", "-o", "-", *limit, self._path()))

    def __repr__(self) -> str:
        return _native.text_of("report", self._path())


def load(folder: Folder) -> Run:
    """Opens a run folder, or one process's file. It needs no GPU."""
    run = Run(folder)
    run._warn()
    return run
