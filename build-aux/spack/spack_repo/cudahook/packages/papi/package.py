# mypy: allow-subclassing-any, allow-untyped-decorators
from typing import List

from spack.package import copy_tree, depends_on, join_path, run_before, variant
from spack_repo.builtin.packages.papi.package import Papi as BuiltinPapi


class Papi(BuiltinPapi):
    """Spack's PAPI, with the cudahook component beside those that its variants choose."""

    # The inherited recipe refuses PAPI 7.1 and older with any CUDA that cudahook can use.
    variant("cudahook", default=True, when="@7.2:7.3", description="NVIDIA GPU counters")

    # As a link dependency it is on libpapi's run path, where the component finds it.
    depends_on("cudahook", when="+cudahook", type=("build", "link", "run"))

    @run_before("configure", when="+cudahook")
    def add_cudahook(self) -> None:
        copy_tree(
            self.spec["cudahook"].prefix.share.cudahook.component,
            join_path(self.stage.source_path, "src", "components", "cudahook"),
        )

    def configure_args(self) -> List[str]:
        option = "--with-components="
        arguments: List[str] = super().configure_args()
        if not self.spec.satisfies("+cudahook"):
            return arguments
        chosen = [word[len(option) :] for word in arguments if word.startswith(option)]
        others = [word for word in arguments if not word.startswith(option)]
        return [*others, option + " ".join([*chosen, "cudahook"]).strip()]
