# /// script
# dependencies = ["transformers"]
#
# [tool.harness]
# self-contained = true
# tags = ["models", "extended"]
# flows = ["xnnpack", "coreml"]
# needs = ["executorch>=1.0"]
# nightly-flows = ["xnnpack-8da4w", "onnx", "aoti"]
# ///
"""transformers' architectures, with one or two narrow layers."""

import torch
import transformers
from random_weights import enliven
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

from harness import Call, Case, case

VOCABULARY = 64
CONTEXT = 16
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    # At this width the usual 0.02 makes attention uniform, which would hide a wrong mask.
    "initializer_range": 0.2,
}
TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


class FirstOutput(torch.nn.Module):
    """Takes tensors by position, and gives the logits or the last hidden state."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def one_pass(architecture: str, settings: dict, **inputs: torch.Tensor) -> Case:
    config = transformers.AutoConfig.for_model(architecture, **settings)
    model = FirstOutput(transformers.AutoModel.from_config(config), list(inputs))
    args = tuple(inputs.values())
    return Case(enliven(model, *args), args, export_context=torch.no_grad)


def tokens(count: int) -> torch.Tensor:
    return torch.randint(3, VOCABULARY, (1, count))


def padded_text() -> dict[str, torch.Tensor]:
    return {"input_ids": tokens(8), "attention_mask": (torch.arange(8) < 6).long()[None]}


def decoder(architecture: str, **settings) -> Case:
    """A prefill and two decode steps, through transformers' own wrapper for ExecuTorch."""
    attention = {"num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": CONTEXT}
    config = transformers.AutoConfig.for_model(
        architecture, **(SIZES | TOKENS | attention | settings)
    )
    model = enliven(transformers.AutoModelForCausalLM.from_config(config), tokens(2))
    model.generation_config = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": CONTEXT},
    )
    prefill, *steps = [
        Call(kwargs={"input_ids": tokens(end - start), "cache_position": torch.arange(start, end)})
        for start, end in [(0, 5), (5, 6), (6, 7)]
    ]
    count = torch.export.Dim("tokens", min=1, max=CONTEXT - 1)
    return Case(
        TorchExportableModuleWithStaticCache(model),
        kwargs=prefill.kwargs,
        dynamic_shapes={"input_ids": {1: count}, "cache_position": {0: count}},
        strict=True,
        then=steps,
        export_context=torch.no_grad,
        options={"coreml_target": "iOS18"},
    )


@case(flows=["xnnpack", "coreml", "xnnpack-int8-dynamic"])
def model_bert() -> Case:
    return one_pass("bert", SIZES | TOKENS, **padded_text())


@case
def model_roberta() -> Case:
    return one_pass("roberta", SIZES | TOKENS, **padded_text())


@case
def model_clip_text() -> Case:
    return one_pass("clip_text_model", SIZES | TOKENS, **padded_text())


@case
def model_dinov2() -> Case:
    settings = SIZES | {"image_size": 32, "patch_size": 8}
    return one_pass("dinov2", settings, pixel_values=torch.randn(1, 3, 32, 32))


@case
def model_t5() -> Case:
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 1, "num_heads": 4}
    settings = sizes | TOKENS | {"use_cache": False}
    return one_pass("t5", settings, **padded_text(), decoder_input_ids=tokens(5))


@case
def model_whisper() -> Case:
    sizes = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 10, "init_std": 0.2}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 64}
    settings = sizes | TOKENS | {"use_cache": False, "decoder_start_token_id": 1}
    audio = torch.randn(1, 8, 20)
    return one_pass("whisper", settings, input_features=audio, decoder_input_ids=tokens(5))


@case
def model_wav2vec2() -> Case:
    front = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    settings = SIZES | TOKENS | front | {"num_conv_pos_embeddings": 8}
    return one_pass("wav2vec2", settings, input_values=torch.randn(1, 200))


@case
def model_gpt2() -> Case:
    return one_pass("gpt2", SIZES | TOKENS | {"use_cache": False}, input_ids=tokens(8))


@case
def model_llama() -> Case:
    return decoder("llama")


@case
def model_qwen3() -> Case:
    return decoder("qwen3")


@case
def model_phi3() -> Case:
    return decoder("phi3")


@case
def model_gemma3() -> Case:
    layers = ["sliding_attention", "full_attention"]
    return decoder("gemma3_text", num_hidden_layers=2, layer_types=layers, sliding_window=CONTEXT)
