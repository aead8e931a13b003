# mypy: allow-subclassing-any
from pathlib import Path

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

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("cuda@12.6:", type=("build", "link", "run"))

    def configure_args(self) -> list[str]:
        return [
            f"--with-cuda={self.spec['cuda'].prefix}",
            *self.enable_or_disable("trace"),
            *self.enable_or_disable("sass"),
        ]
