"""One rank of PyTorch's DistributedDataParallel on Gloo. distributed.py starts them; rank 0 prints ms a batch."""

import argparse
import os
import statistics
import time

import torch
import torch.distributed as dist
import workloads as w
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch_models import MODELS, Feed, Model


class Loss(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, feed: Feed) -> Tensor:
        return self.model.loss(self.model(self.model.embed(feed), feed), feed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, kind in {"name": str, "data": str, "store": str, "rank": int, "ranks": int, "passes": int}.items():
        parser.add_argument(name, type=kind)
    args = parser.parse_args()
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[args.rank]])
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    dist.init_process_group("gloo", f"file://{args.store}", rank=args.rank, world_size=args.ranks)

    case = w.Case(args.name, "train", args.data)
    model = MODELS[case.name]("flat", case.embedding)
    loss: nn.Module = Loss(model)
    if args.ranks > 1:
        loss = DistributedDataParallel(loss, gradient_as_bucket_view=True)
    dense = torch.optim.Adam([p for p in model.parameters() if p is not model.table.weight], fused=True)
    sparse = torch.optim.SGD([model.table.weight], lr=0.1)

    # The peer gets balanced shards too, ready made. Its losses go unweighted, which changes no timing.
    batches, feeds = w.batches(case), []
    for first in range(0, len(batches) - args.ranks + 1, args.ranks):
        shards: list[w.Batch] = [[] for _ in range(args.ranks)]
        joined = [document for batch in batches[first : first + args.ranks] for document in batch]
        for document in sorted(joined, key=lambda each: -tokens([each])):
            min(shards, key=tokens).append(document)
        feeds.append(Feed.of(shards[args.rank], "flat"))

    times = []
    for _ in range(args.passes + 1):
        start = time.perf_counter()
        for feed in feeds:
            loss(feed).backward()
            for optimizer in (dense, sparse):
                optimizer.step()
                optimizer.zero_grad()
        times.append((time.perf_counter() - start) * 1000 / (len(feeds) * args.ranks))
    if args.rank == 0:
        print(statistics.median(times[1:]))
    dist.destroy_process_group()


def tokens(batch: w.Batch) -> int:
    return sum(len(sentence.words) for sentence in w.sentences_of(batch))


if __name__ == "__main__":
    main()
