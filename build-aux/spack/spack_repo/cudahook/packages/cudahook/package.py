# mypy: allow-subclassing-any
from pathlib import Path
from typing import List

from spack.package import depends_on, license, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class Cudahook(AutotoolsPackage):
    """Exact NVIDIA GPU counters, multi-pass ones included, with timelines and instruction traces.
    This is the library and the command. PAPI gets the component from papi+cudahook."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-3-Clause")

    version("main", branch="main")

    variant("trace", default=True, description="Timelines and trace events")
    variant("sass", default=True, description="Instruction traces")
    variant("libdw", default=True, description="Name the frames of call stacks")
    variant("otf2", default=False, description="Export timelines to OTF2")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("cuda@12.6:", type=("build", "link", "run"))
    depends_on("elfutils", when="+libdw")
    depends_on("otf2@2:", when="+otf2")
    # It is loaded at run time, and found on the run path that a link dependency gets.
    depends_on("zstd@1.4: libs=shared", type="link")

    def configure_args(self) -> List[str]:
        return [
            f"--with-cuda={self.spec['cuda'].prefix}",
            *self.enable_or_disable("trace"),
            *self.enable_or_disable("sass"),
            *self.with_or_without("libdw"),
            *self.with_or_without("otf2", activation_value="prefix"),
        ]
