# /// script
# dependencies = ["transformers==5.17.0"]
# ///
"""all-MiniLM-L6-v2 with mean pooling, for sentences of any length up to 128 tokens."""

import torch
from transformers import AutoModel, AutoTokenizer

from harness import Case, case

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The battery lasts for about two days.",
    "Where is the nearest station, and when does the last train to the airport leave on Sundays?",
]


class SentenceEncoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = AutoModel.from_pretrained(NAME, add_pooling_layer=False)

    def forward(self, tokens, mask):
        hidden = self.encoder(input_ids=tokens, attention_mask=mask).last_hidden_state
        weights = mask.unsqueeze(-1).to(hidden.dtype)
        return torch.nn.functional.normalize((hidden * weights).sum(1) / weights.sum(1), dim=-1)


def points_the_same_way(program, model):
    return torch.cosine_similarity(program, model).min() > 0.98


# `old-files` keeps the program that each release makes, in results/programs/.
@case(
    flows=["shipping"],
    tags=["old-files"],
    budget={"pte_size": 62e6, "partitions": 60},
)
def sentence_encoder() -> Case:
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    batches = [tokenizer(text, return_tensors="pt") for text in SENTENCES]
    example, *further = [(batch.input_ids, batch.attention_mask) for batch in batches]
    length = torch.export.Dim("length", min=2, max=128)
    return Case(
        SentenceEncoder(),
        example,
        then=further,
        dynamic_shapes=({1: length}, {1: length}),
        export_context=torch.no_grad,
        check=points_the_same_way,
        options={"constant_methods": {"get_max_length": 128}},
    )
