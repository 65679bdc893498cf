"""Export rejects an LSTM whose sequence length is dynamic."""

import torch

from harness import Case, case


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.recurrent = torch.nn.LSTM(12, 8, batch_first=True)

    def forward(self, frames):
        return self.recurrent(frames)[0]


@case(tags=["past-bug"], issue="pytorch/executorch#5176")
def lstm_dynamic_length() -> Case:
    steps = torch.export.Dim("steps", min=3, max=50)
    return Case(
        Model(),
        (torch.randn(1, 10, 12),),
        dynamic_shapes=({1: steps},),
        strict=True,
        then=[(torch.randn(1, 7, 12),)],
    )
