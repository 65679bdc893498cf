# /// script
# [tool.harness]
# self-contained = true
# needs = ["executorch>=1.0.1"]
# ///
"""The wheel's own Llama, as `export_llama -kv --use_sdpa_with_kv_cache -X -d bf16` prepares it."""

import contextlib

import torch
from executorch.examples.models.llama.llama_transformer import construct_transformer
from executorch.examples.models.llama.model_args import ModelArgs
from llama_model import CONTEXT, HEADS, KV_HEADS, VOCABULARY, WIDTH, generation
from torch.nn.attention import SDPBackend, sdpa_kernel

from harness import Case, case


@contextlib.contextmanager
def export_llama_context():
    with sdpa_kernel([SDPBackend.MATH]), torch.no_grad():
        yield


def with_custom_operators(model):
    # These load native kernels into the process, which no other case should inherit.
    from executorch.examples.models.llama.source_transformation import custom_kv_cache, sdpa

    model = sdpa.replace_sdpa_with_custom_op(model)
    return custom_kv_cache.replace_kv_cache_with_custom_kv_cache(model)


@case(
    name="llama_kv_cache",
    variants=["custom-sdpa"],
    flows=["export-llama"],
    tags=["core"],
    issue="pytorch/pytorch#141893",
)
def llama_custom_sdpa(variant: str) -> Case:
    arguments = ModelArgs(
        dim=WIDTH,
        n_layers=1,
        n_heads=HEADS,
        n_kv_heads=KV_HEADS,
        vocab_size=VOCABULARY,
        hidden_dim=2 * WIDTH,
        max_seq_len=CONTEXT,
        max_context_len=CONTEXT,
        use_kv_cache=True,
        use_sdpa_with_kv_cache_op=True,
        enable_dynamic_shape=True,
    )
    prefill, *steps = [(tokens, {"input_pos": position}) for tokens, position in generation()]
    return Case(
        with_custom_operators(construct_transformer(arguments).to(torch.bfloat16)),
        prefill,
        dynamic_shapes=({1: torch.export.Dim("tokens", max=CONTEXT - 1)}, {"input_pos": {0: 1}}),
        strict=True,
        then=steps,
        export_context=export_llama_context,
    )
