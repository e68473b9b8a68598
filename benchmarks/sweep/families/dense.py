from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..batch import Batch, dense, fixed, weight
from ..case import Case, Form


def copies(views: tuple[Tensor, ...]) -> list[Tensor]:
    return [view.contiguous() for view in views]


def layout(b: Batch) -> Iterator[Case]:
    x, y, w = b.matrix(), b.matrix(), b.width
    cube = dense(b.rows, 4, w // 4)
    yield Case(f"view(x, shape=[x.rows * {w}])", lambda x: x.view(-1).clone(), x=x)
    yield Case("reshape(x, shape=[0, 4, -1])", lambda x: x.view(b.rows, 4, -1).clone(), x=x)
    yield Case("stop_gradient(x)", lambda x: x.detach().clone(), x=x)
    yield Case("squeeze(x, axes=[1])", lambda x: x.squeeze(1).clone(), x=dense(b.rows, 1, w))
    yield Case("unsqueeze(x, axes=[1])", lambda x: x.unsqueeze(1).clone(), x=x)
    yield Case("flatten(x)", lambda x: x.flatten(1).clone(), x=cube)
    yield Case("concat(x, y)", lambda x, y: torch.cat((x, y)), note="rows", x=x, y=y)
    yield Case("concat(x, y, axis=1)", lambda x, y: torch.cat((x, y), 1), note="columns", x=x, y=y)
    yield Case("stack(x, y, axis=1)", lambda x, y: torch.stack((x, y), 1), x=x, y=y)
    yield Case("p, q = split(x, num=2, axis=1)", lambda x: copies(x.chunk(2, 1)), x=x)
    yield Case("p, q, r, s = unstack(x, axis=1)", lambda x: copies(x.unbind(1)), x=cube)
    yield Case("transpose(x, axis=[1, 0])", lambda x: x.t().contiguous(), note="matrix", x=x)
    heads = dense(b.sequences, 16, 4, w // 4)
    yield Case("transpose(x, axis=[0, 2, 1, 3])", lambda x: x.transpose(1, 2).contiguous(), note="heads", x=heads)
    batched = dense(b.sequences, 16, w)
    yield Case("transpose(x, axis=[0, 2, 1])", lambda x: x.mT.contiguous(), note="batched", x=batched)
    yield Case("tile(x, repeat_times=[1, 2])", lambda x: x.repeat(1, 2), lambda x: torch.cat((x, x), 1), x=x)
    yield Case("slice(x, axes=[1], starts=[4], ends=[-4])", lambda x: x[:, 4:-4].contiguous(), x=x)
    yield Case("pad(x, paddings=[0, 0, 4, 4])", lambda x: F.pad(x, (4, 4)), x=x)
    call = f"strided_copy(x, shape=[x.rows, {w // 2}], starts=[0, 0], steps=[1, 2])"
    yield Case(call, lambda x: x[:, ::2].contiguous(), x=x)


def reductions(b: Batch) -> Iterator[Case]:
    x = b.matrix("distinct")
    for axis, note in enumerate(("down", "across")):
        forms = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}
        for kind, form in forms.items():
            indexed = {"max": torch.max, "min": torch.min}.get(kind)
            others = [lambda x, f=indexed, axis=axis: f(x, axis)[0]] if indexed else []
            yield Case(f"reduce_{kind}(x, dim=[{axis}])", partial(form, dim=axis), *others, note=note, x=x)
        for kind, form in (("max", torch.argmax), ("min", torch.argmin)):
            yield Case(f"arg_{kind}(x, axis={axis})", partial(form, dim=axis), note=note, x=x)
        yield Case(f"cumsum(x, axis={axis})", partial(torch.cumsum, dim=axis), note=note, x=x)
    yield Case("reduce_sum(x, reduce_all=true)", torch.sum, note="all", x=b.matrix("positive"))
    yield Case("mean(x)", torch.mean, x=b.matrix("positive"))
    yield Case("y, i = top_k(x, k=5)", lambda x: x.topk(5), x=x)
    yield Case("y, i = argsort(x)", torch.sort, x=x)
    yield Case("y, i = argsort(x)", torch.sort, note="one vector", x=dense(b.narrow.rows, kind="distinct"))
    yield Case(f"sort_order(x, count={b.width})", torch.argsort, x=x)


def products(b: Batch) -> Iterator[Case]:
    x, w = b.matrix(), weight(b.width, b.width)
    yield Case("matmul(x, w)", torch.mm, x=x, w=w)
    yield Case("matmul(x, w, transpose_Y=true)", F.linear, note="transposed", x=x, w=w)
    yield Case("matmul(x, w)", torch.mv, note="vector", x=x, w=weight(b.width))
    p, q = dense(b.sequences, 16, b.width), dense(b.sequences, b.width, 16)
    yield Case("matmul(x, y)", torch.bmm, note="batched", x=p, y=q)
    yield Case("mul(x, w)", torch.mm, x=x, w=w)
    yield Case("pack_matrix(x)", lambda x: x.unflatten(1, (-1, 16)).transpose(0, 1).contiguous(), x=x)
    unpacked = Form(torch.mm, enter=lambda x, w: (x, w.transpose(0, 1).flatten(1)))
    yield Case(f"packed_matmul(x, w, packed_columns={b.width})", unpacked, x=x, w=weight(b.width // 16, b.width, 16))
    body = f"{{ (p: f32[x.rows, {b.width}]) q = tanh(p) return q }}"
    small = weight(b.width, b.width, scale=0.1)
    yield Case(f"fused_matmul(x, w, body={body})", lambda x, w: x.mm(w).tanh_(), x=x, w=small)


def norms(b: Batch) -> Iterator[Case]:
    x, w = b.matrix(), b.width
    for op, form in (("softmax", torch.softmax), ("log_softmax", torch.log_softmax)):
        yield Case(f"{op}(x)", partial(form, dim=1), x=x)
        yield Case(f"{op}(x, axis=1)", partial(form, dim=1), note="middle axis", x=dense(b.sequences, 16, w))
    affine: dict[str, Any] = {"scale": weight(w), "bias": weight(w)}
    yield Case("layer_norm(x, scale, bias)", lambda x, s, t: F.layer_norm(x, (w,), s, t), x=x, **affine)
    yield Case("l2_normalize(x)", F.normalize, x=x)
    yield Case("cos_sim(x, y)", F.cosine_similarity, x=x, y=b.matrix())
    running: dict[str, Any] = {"m": fixed(weight(w)), "v": fixed(weight(w, kind="positive"))}
    images = dense(b.sequences // 4, w, 8, 8)
    for note, data, test in (("rows", x, False), ("images", images, False), ("images, inference", images, True)):
        call = f"y, _m, _v = batch_norm(x, scale, bias, m, v, is_test={str(test).lower()})"

        def batch_norm(x: Tensor, s: Tensor, t: Tensor, m: Tensor, v: Tensor, test: bool = test) -> Tensor:
            return F.batch_norm(x, m, v, s, t, training=not test)

        yield Case(call, batch_norm, note=note, x=data, **affine, **running)


def cases(b: Batch) -> Iterator[Case]:
    for group in (layout, reductions, products, norms):
        yield from group(b)
