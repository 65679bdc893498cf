"""Small models of fourteen kinds. The comparison was tuned on `TUNING`, never on `HELD_OUT`."""

import torch
from torch import nn
from torch.nn import functional


def mlp():
    layers = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)]
    return nn.Sequential(*layers), torch.randn(16, 64)


def _conv(inputs, outputs, size=3, activation=nn.ReLU, **options):
    convolution = nn.Conv2d(inputs, outputs, size, padding=size // 2, **options)
    nn.init.kaiming_normal_(convolution.weight)
    norm = nn.BatchNorm2d(outputs)
    for tensor in (norm.weight, norm.running_var):
        nn.init.uniform_(tensor, 0.7, 1.4)
    return nn.Sequential(convolution, norm, activation())


def _classifier(width):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 10))


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def resnet():
    block = Residual(_conv(32, 32), _conv(32, 32, activation=nn.Identity))
    layers = [_conv(3, 32, stride=2), block, nn.ReLU(), _classifier(32)]
    return nn.Sequential(*layers), torch.randn(2, 3, 16, 16)


def mobilenet():
    block = Residual(
        _conv(32, 64, 1, nn.Hardswish),
        _conv(64, 64, 3, nn.ReLU6, groups=64),
        _conv(64, 32, 1, nn.Identity),
    )
    layers = [_conv(3, 32, stride=2), block, _classifier(32)]
    return nn.Sequential(*layers), torch.randn(2, 3, 16, 16)


class Attention(nn.Module):
    def __init__(self, causal=False):
        super().__init__()
        self.causal, self.into, self.out = causal, nn.Linear(64, 192), nn.Linear(64, 64)

    def forward(self, x):
        query, key, value = self.into(x).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return self.out(mixed.transpose(1, 2).flatten(2))


def _feed_forward(width=64):
    return nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)


def encoder():
    layers = [Residual(Attention()), nn.LayerNorm(64), Residual(*_feed_forward()), nn.LayerNorm(64)]
    return nn.Sequential(*layers), torch.randn(1, 12, 64)


class RootMeanSquare(nn.Module):
    def forward(self, x):
        wide = x.float()
        return (wide * (wide.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).to(x.dtype)


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(64, 96), nn.Linear(64, 96), nn.Linear(96, 64)

    def forward(self, x):
        return self.down(functional.silu(self.gate(x)) * self.up(x))


def decoder():
    layers = [
        nn.Embedding(100, 64),
        Residual(RootMeanSquare(), Attention(causal=True)),
        Residual(RootMeanSquare(), Gated()),
        nn.Linear(64, 100),
    ]
    return nn.Sequential(*layers), torch.randint(100, (1, 12))


class Detector(nn.Module):
    """Boxes in pixels beside scores below one."""

    def __init__(self):
        super().__init__()
        self.backbone = _conv(3, 32, stride=2, activation=nn.SiLU)
        self.boxes, self.scores = nn.Linear(32, 4), nn.Linear(32, 20)

    def forward(self, image):
        cells = self.backbone(image).flatten(2).transpose(1, 2)
        return torch.cat([self.boxes(cells).sigmoid() * 640, self.scores(cells).sigmoid()], -1)


def detector():
    return Detector(), torch.randn(1, 3, 12, 12)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.into, self.again, self.out = nn.Linear(32, 64), nn.Linear(32, 64), nn.Linear(32, 16)

    def forward(self, steps):
        state = steps[0].tanh()
        for step in steps[1:]:
            gate, new = (self.into(step) + self.again(state)).chunk(2, -1)
            state = state + gate.sigmoid() * (new.tanh() - state)
        return self.out(state)


def recurrent():
    return Recurrent(), torch.randn(3, 8, 32)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.middle, self.up = _conv(3, 16), _conv(16, 16), _conv(32, 32)
        self.classes = nn.Linear(32, 5)

    def forward(self, image):
        skip = self.down(image)
        low = self.middle(functional.max_pool2d(skip, 2, 2))
        joined = torch.cat([skip, functional.interpolate(low, scale_factor=2, mode="bilinear")], 1)
        return self.classes(self.up(joined).flatten(2).transpose(1, 2))


def unet():
    return UNet(), torch.randn(1, 3, 12, 12)


class Swap(nn.Module):
    def forward(self, x):
        return x.transpose(1, 2)


def keyword_spotter():
    layers = [nn.Conv1d(8, 32, 5, 2), nn.ReLU(), nn.Conv1d(32, 32, 3), nn.ReLU(), Swap()]
    return nn.Sequential(*layers, nn.Linear(32, 12), nn.LogSoftmax(-1)), torch.randn(1, 8, 64)


def mixer():
    tokens = Residual(nn.LayerNorm(64), Swap(), *_feed_forward(32), Swap())
    channels = Residual(nn.LayerNorm(64), *_feed_forward())
    return nn.Sequential(tokens, channels, nn.Linear(64, 10)), torch.randn(1, 32, 64)


class Pixels(nn.Module):
    def forward(self, image):
        return image / 255


def autoencoder():
    layers = [nn.Linear(256, 64), nn.Tanh(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 256)]
    return nn.Sequential(Pixels(), *layers, nn.Sigmoid()), torch.rand(4, 256) * 255


class TwoTowers(nn.Module):
    """Cosines between the two halves of a batch."""

    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Sequential(*_feed_forward()), nn.Sequential(*_feed_forward())

    def forward(self, x):
        left, right = self.left(x[:8]), self.right(x[8:])
        return functional.normalize(left, dim=-1) @ functional.normalize(right, dim=-1).T


def two_towers():
    return TwoTowers(), torch.randn(16, 64)


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(64, 3)
        self.experts = nn.ModuleList(nn.Sequential(nn.Linear(64, 32), nn.SiLU()) for _ in range(3))

    def forward(self, x):
        shares = self.router(x).softmax(-1)
        return sum(shares[:, i : i + 1] * expert(x) for i, expert in enumerate(self.experts))


def experts():
    return Experts(), torch.randn(16, 64)


def wide():
    layers = [nn.Linear(2048, 64), nn.GELU(), nn.Linear(64, 32), nn.Softmax(-1)]
    return nn.Sequential(*layers), torch.rand(4, 2048) * 4


TUNING = (mlp, resnet, encoder, detector, keyword_spotter, autoencoder, experts)
HELD_OUT = (wide, mobilenet, decoder, unet, recurrent, two_towers, mixer)
