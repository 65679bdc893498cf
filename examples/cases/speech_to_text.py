# /// script
# dependencies = ["transformers==5.17.0"]
# ///
"""Whisper-tiny as one program with two methods: `forward` hears, and `decode` spells."""

import torch
from transformers import AutoFeatureExtractor, WhisperForConditionalGeneration

from harness import Call, Case, case

NAME = "openai/whisper-tiny"
RATE = 16_000
# Start of transcript, English, transcribe, no timestamps.
PROMPT = [50258, 50259, 50359, 50363]


class Whisper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.whisper = WhisperForConditionalGeneration.from_pretrained(NAME)

    def forward(self, features):
        return self.whisper.model.encoder(features).last_hidden_state

    def decode(self, tokens, heard):
        decoder = self.whisper.model.decoder
        hidden = decoder(tokens, encoder_hidden_states=heard, use_cache=False).last_hidden_state
        return self.whisper.proj_out(hidden[:, -1])


@case(flows=["xnnpack"])
def speech_to_text() -> Case:
    seconds = torch.arange(3 * RATE) / RATE
    rising_tone = 0.3 * torch.sin(2 * torch.pi * (200 + 300 * seconds) * seconds)
    extractor = AutoFeatureExtractor.from_pretrained(NAME)
    features = extractor(rising_tone.numpy(), sampling_rate=RATE, return_tensors="pt")
    model = Whisper().eval()
    with torch.no_grad():
        heard = model(features.input_features)
    return Case(
        model,
        (features.input_features,),
        then=[Call((torch.tensor([PROMPT]), heard), method="decode")],
        method_dynamic_shapes={"decode": ({1: torch.export.Dim("tokens", min=2, max=32)}, None)},
        export_context=torch.no_grad,
        options={"constant_methods": {"get_sampling_rate": RATE}},
    )
