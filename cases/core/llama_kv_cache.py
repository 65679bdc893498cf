"""A prefill and then decode steps, with a dynamic token count and a cache written in place."""

import torch
from llama_model import CONTEXT, Llama, generation

from harness import Case, case

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


@case(variants=["fp32"], tags=["core"], issue="pytorch/pytorch#141893")
@case(variants=["bf16"], flows=["xnnpack"], tags=["core"], issue="pytorch/pytorch#141893")
def llama_kv_cache(variant: str) -> Case:
    prefill, *steps = generation()
    return Case(
        Llama().to(DTYPES[variant]),
        prefill,
        dynamic_shapes=({1: torch.export.Dim("tokens", min=1, max=CONTEXT - 1)}, None),
        then=steps,
        export_context=torch.no_grad,
        # CoreML has had mutable state since iOS 18.
        options={"coreml_target": "iOS18"},
    )
