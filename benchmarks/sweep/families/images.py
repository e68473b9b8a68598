from collections.abc import Callable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import Batch, dense, weight
from ..case import Case, Form


def channels_last(*tensors: Tensor) -> list[Tensor]:
    return [x.contiguous(memory_format=torch.channels_last) for x in tensors]


def either_layout(run: Callable[..., Tensor]) -> list[Form]:
    """Both start from the layout that lodc is given, so the change to channels last is timed."""
    return [Form(run), Form(lambda *tensors: run(*channels_last(*tensors)).contiguous())]


def cases(b: Batch) -> Iterator[Case]:
    n, channels, side = max(2, b.sequences // 32), b.width // 4, b.width // 4
    x = dense(n, channels, side, side, kind="distinct")
    convolutions = {
        "3 × 3": (3, 1, 1),
        "1 × 1": (1, 1, 1),
        "stride 2": (3, 2, 1),
        "depthwise": (3, 1, channels),
    }
    for note, (k, stride, groups) in convolutions.items():
        call = f"conv2d(x, w, strides={[stride] * 2}, paddings={[k // 2] * 2}, groups={groups})"
        forms = either_layout(partial(F.conv2d, stride=stride, padding=k // 2, groups=groups))
        yield Case(call, *forms, note=note, x=x, w=weight(channels, channels // groups, k, k))
    for kind, pool in (("max", F.max_pool2d), ("avg", F.avg_pool2d)):
        call = f"pool2d(x, pooling_type={kind}, ksize=[2, 2], strides=[2, 2])"
        yield Case(call, *either_layout(partial(pool, kernel_size=2)), note=kind, x=x)
    yield Case("pool2d(x, pooling_type=avg, global_pooling=true)", lambda x: x.mean((2, 3)), note="global", x=x)

    def windows(x: Tensor) -> Tensor:
        return x.unfold(2, 2, 2).unfold(3, 2, 2).permute(0, 2, 3, 1, 4, 5).contiguous()

    yield Case("im2sequence(x, kernels=[2, 2], strides=[2, 2])", windows, x=x)
    window = f"kernels=[3, 3], places={[side, side]}, before=[1, 1]"
    unfold = Form(partial(F.unfold, kernel_size=3, padding=1), leave=lambda y: y.transpose(0, 1))
    yield Case(f"im2col(x, {window})", unfold, x=x)
    fold = Form(
        partial(F.fold, output_size=side, kernel_size=3, padding=1),
        enter=lambda x: x.transpose(0, 1).flatten(2).contiguous(),
    )
    yield Case(f"col2im(x, {window}, shape={list(x.values.shape)})", fold, x=weight(channels * 9, n, side, side))
