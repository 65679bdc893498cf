# /// script
# dependencies = ["transformers==5.17.0"]
# ///
"""SmolLM2-135M with 4-bit weights and its cache: a prompt, and then two tokens one by one."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

from harness import Call, Case, case

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 32


@case(flows=["xnnpack-8da4w"], timeout=5400)
def language_model() -> Case:
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    model.generation_config = GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": CONTEXT},
    )
    text = "The capital of France is Paris, and"
    tokens = AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids
    prompt, *steps = [
        Call(kwargs={"input_ids": tokens[:, at], "cache_position": at})
        for at in torch.arange(tokens.shape[1]).tensor_split([-2, -1])
    ]
    count = torch.export.Dim("tokens", min=1, max=CONTEXT - 1)
    return Case(
        TorchExportableModuleWithStaticCache(model),
        kwargs=prompt.kwargs,
        then=steps,
        dynamic_shapes={"input_ids": {1: count}, "cache_position": {0: count}},
        # 4 bits cost so small a model a lot: its logits keep 8 to 10 dB, in plain torchao too.
        min_sqnr=6,
        strict=True,
        export_context=torch.no_grad,
        options={"constant_methods": {"get_max_seq_len": CONTEXT}},
    )
