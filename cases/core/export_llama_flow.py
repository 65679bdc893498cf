# /// script
# [tool.harness]
# self-contained = true
# ///
"""The lowering of `export_llama -X`, through the wheel's own `LLMEdgeManager`."""

from harness.probe.flows import Flow


class ExportLlama(Flow):
    name = "export-llama"

    def lower(self, programs, case):
        from executorch.extension.llm.export.builder import LLMEdgeManager
        from executorch.extension.llm.export.partitioner_lib import get_xnnpack_partitioner

        self.manager = LLMEdgeManager(
            model=case.model,
            modelname="llama",
            max_seq_len=case.model.max_seq_len,
            use_kv_cache=True,
            example_inputs=case.args,
            dynamic_shapes=case.dynamic_shapes,
            enable_dynamic_shape=True,
        )
        self.manager.pre_autograd_graph_module = programs["forward"].run_decompositions({}).module()
        self.manager.run_canonical_optimizations()
        return self.manager.to_edge_transform_and_lower([get_xnnpack_partitioner()]).edge_manager

    def serialize(self, edge, case):
        return self.manager.to_executorch().export_program

    def warm_up(self):
        """The usual toy model is no language model."""
