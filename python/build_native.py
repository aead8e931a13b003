"""Builds the library and the command in build/wheel, and puts them into the wheel."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Without these libraries, the wheel needs only libc.
WITHOUT = ["--without-otf2", "--without-libdw"]
CHART_JS = Path("/usr/share/javascript/chart.js/chart.min.js")


def build(top: Path) -> Path:
    folder = top / "build" / "wheel"
    folder.mkdir(parents=True, exist_ok=True)
    if not (top / "configure").exists():
        subprocess.run(["autoreconf", "--install"], cwd=top, check=True)
    flags = ["CFLAGS=-O2 -s", *shlex.split(os.environ.get("CONFIGURE_FLAGS", "")), *WITHOUT]
    stamp, origin = folder / "stamp", f"{top} {flags} {os.environ.get('CUDA_HOME')}"
    if not stamp.exists() or stamp.read_text() != origin:
        subprocess.run(["../../configure", *flags], cwd=folder, check=True)
        subprocess.run(["make", "-s", "clean"], cwd=folder, check=True)
        stamp.write_text(origin)
    jobs = os.environ.get("JOBS", len(os.sched_getaffinity(0)))
    subprocess.run(["make", f"-j{jobs}", "cudahook", "libcudahook.la"], cwd=folder, check=True)
    return folder


class NativeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("cudahook cannot be installed as editable: leave out -e")
        top = Path(self.root)
        folder = build(top)
        files = {
            folder / "cudahook": "bin/cudahook",
            (folder / ".libs/libcudahook.so.0").resolve(): "lib/libcudahook.so.0",
        }
        if CHART_JS.exists():
            files[CHART_JS.resolve()] = "lib/chart.min.js"
        for source, name in files.items():
            build_data["force_include"][str(source)] = f"cudahook/native/{name}"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
