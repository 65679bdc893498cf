"""Writes `.pte` files into the folder `shipped`, as a team's release script would."""

from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from torch import nn


def ship(name, program, backend=None, **lowering):
    file = Path(__file__).with_name("shipped") / name
    file.parent.mkdir(parents=True, exist_ok=True)
    made = to_edge_transform_and_lower(program, **lowering).to_executorch(backend)
    file.write_bytes(made.buffer)
    made.write_tensor_data_to_file(str(file.parent))


class Downscale(nn.Module):
    def forward(self, image):
        return nn.functional.interpolate(image, size=(4, 4), mode="bilinear", antialias=True)


class ManyKinds(nn.Module):
    def forward(self, image, tokens, count):
        return image.relu(), (tokens * count).cumsum(0)


class Divide(nn.Module):
    def forward(self, left, right):
        return left // right


def network():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4))
    return torch.export.export(layers, (torch.ones(2, 64),))


ship("downscale.pte", torch.export.export(Downscale(), (torch.ones(1, 2, 24, 24),)))
ship("divide.pte", torch.export.export(Divide(), (torch.arange(40), torch.arange(1, 41))))
image = torch.ones(2, 3, 4, 4).to(memory_format=torch.channels_last)
shapes = None, {0: torch.export.Dim("tokens", max=7)}, None
many = torch.export.export(ManyKinds(), (image, torch.arange(3), 5), dynamic_shapes=shapes)
ship("many_kinds.pte", many, constant_methods={"get_size": 5})
ship("network.pte", network(), partitioner=[XnnpackPartitioner()])
ship("apart/apart.pte", network(), ExecutorchBackendConfig(external_constants=True))
tagged = network()
for node in tagged.graph.find_nodes(op="placeholder")[:-1]:
    node.meta["custom"] = {"delegate_constant_tag": "base" if "0" in node.name else "adapter"}
ship("split/split.pte", tagged, partitioner=[XnnpackPartitioner()])
