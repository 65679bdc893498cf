# /// script
# dependencies = ["optimum-executorch"]
# ///
"""DistilBERT through optimum-executorch's own XNNPACK recipe.

It is a plain script. The harness watches it, and compares its call with the eager model's.
"""

from optimum.executorch import ExecuTorchModelForMaskedLM
from transformers import AutoTokenizer

NAME = "distilbert/distilbert-base-uncased"

tokenizer = AutoTokenizer.from_pretrained(NAME)
model = ExecuTorchModelForMaskedLM.from_pretrained(NAME, recipe="xnnpack")

batch = tokenizer("Paris is the [MASK] of France.", return_tensors="pt")
logits = model.forward(batch.input_ids, batch.attention_mask)
print(tokenizer.decode(logits[batch.input_ids == tokenizer.mask_token_id].argmax(-1)))
