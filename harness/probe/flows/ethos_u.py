import struct
from collections.abc import Iterator, Mapping
from typing import Any

from harness import Case
from harness.probe import graphs
from harness.probe.flows.arm import ArmFlow
from harness.probe.flows.executorch_flow import Pte

# A delegate's payload is a series of blocks, each a name, a length and then aligned data.
_BLOCK_HEADER = struct.Struct("<16sI12x")
_ALIGNMENT = 16


class EthosU(ArmFlow):
    """Quantized to int8, and compiled by Vela for an Ethos-U NPU."""

    name = "ethos-u"
    option_names = ("ethos_u_target",)

    def cannot_run(self) -> str | None:
        return "an Ethos-U program needs a board, or Arm's simulator of one"

    def compile_spec(self, case: Case) -> Any:
        from executorch.backends.arm.ethosu import EthosUCompileSpec

        return EthosUCompileSpec(case.options.get("ethos_u_target", "ethos-u55-128"))

    def quantizer(self, case: Case) -> Any:
        from executorch.backends.arm import quantizer

        config = quantizer.get_symmetric_quantization_config(is_per_channel=True)
        return quantizer.EthosUQuantizer(self.compile_spec(case)).set_global(config)

    def partitioners(self, case: Case) -> list[Any]:
        from executorch.backends.arm.ethosu import EthosUPartitioner

        return [EthosUPartitioner(self.compile_spec(case))]

    def metrics(self, made: Pte) -> Mapping[str, float]:
        counts = graphs.delegation(made.lowered)
        # Quantizing is the price of each border of the NPU, and no work of the model's.
        on, off = (
            sum(count for name, count in counts[side].items() if not graphs.is_quantized([name]))
            for side in ("delegated", "undelegated")
        )
        costs = {"off_npu_percent": round(100 * off / (on + off), 2) if off else 0.0}
        if compiled := [dict(_blocks(p.processed_bytes)) for p in graphs.partitions(made.lowered)]:
            # The partitions run one after another, in the same scratch memory.
            costs["sram_bytes"] = max(int.from_bytes(c["scratch_size"], "little") for c in compiled)
            costs["flash_bytes"] = sum(len(c["weight_data"]) + len(c["cmd_data"]) for c in compiled)
        return costs


def _blocks(payload: bytes) -> Iterator[tuple[str, bytes]]:
    position = 0
    while position < len(payload):
        name, length = _BLOCK_HEADER.unpack_from(payload, position)
        position += _BLOCK_HEADER.size
        yield name.rstrip(b"\0").decode(), payload[position : position + length]
        position += length + -length % _ALIGNMENT
