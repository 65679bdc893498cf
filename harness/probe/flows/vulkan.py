from typing import Any

from harness import Case
from harness.probe import compat
from harness.probe.flows import Flow


class Vulkan(Flow):
    """The default Vulkan partitioner. No published wheel has its runtime, but a build may."""

    name = "vulkan"

    def cannot_run(self) -> str | None:
        if compat.why_no_backend({"VulkanBackend"}):
            return "this stack's runtime has no Vulkan backend"
        return None

    def partitioners(self, case: Case) -> list[Any]:
        from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

        return [VulkanPartitioner()]
