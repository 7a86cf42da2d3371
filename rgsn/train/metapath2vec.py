"""MetaPath2vec (Dong et al., 2017): skip-gram with negative sampling on meta-path walks."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm.auto import tqdm

from rgsn import ops
from rgsn.dataset import Dataset
from rgsn.errors import SettingError
from rgsn.graph import Schema, metapaths, views
from rgsn.graph.device import CPU
from rgsn.ops import Adjacency
from rgsn.sampling.base import shuffled
from rgsn.sampling.subgraph import walk
from rgsn.settings import Metapath2vecSettings
from rgsn.train.resume import EMBEDDING, Saver, State


def metapath2vec(
    dataset: Dataset,
    settings: Metapath2vecSettings,
    device: torch.device,
    saver: Saver | None = None,
) -> Tensor:
    """The target type's embeddings. One table serves all nodes, as centres and as contexts.

    A walk that meets a dead end stops there, and its windows hold only the nodes that it visited.
    """
    graph, counts = views.directed_graph(dataset), dataset.counts
    schema = Schema.of(graph)
    if settings.cycle:
        cycle = metapaths.parse(schema, settings.cycle)
    else:
        cycle = sum(metapaths.choose(schema, dataset.target, []).values(), ())
    if cycle[0][0] != cycle[-1][2]:
        raise SettingError(
            f"metapath2vec.cycle={settings.cycle} must end in the type it starts in."
        )
    steps = list(itertools.islice(itertools.cycle(cycle), settings.length))
    types = [cycle[0][0], *(step[2] for step in steps)]
    first_rows = dict(zip(counts, itertools.accumulate(counts.values(), initial=0), strict=False))
    offsets = torch.tensor([first_rows[name] for name in types], device=device)
    sizes = torch.tensor([counts[name] for name in types], device=device)

    table = torch.randn(sum(counts.values()), settings.width, device=device, requires_grad=True)
    optimizer = torch.optim.SparseAdam([table], settings.lr)
    generator = torch.Generator().manual_seed(int(torch.randint(2**62, (), device=device)))
    starts = torch.arange(counts[types[0]])
    requests = (
        request
        for _ in tqdm(range(settings.epochs), "embedding", leave=False, disable=None)
        for request in shuffled(starts, settings.batch_size, generator, CPU)
    )
    saver, done = saver or Saver(), 0
    if saver.holds(EMBEDDING):
        done = _restore(saver.take(), table, optimizer)

    def state() -> State:
        return {"steps": done, "table": table.detach(), "optimizer": optimizer.state_dict()}

    for request in itertools.islice(requests, done, None):
        request = request._replace(seeds=request.seeds.repeat(settings.walks))
        walks = walk(graph, request, metapath=steps).to(device)
        noise = torch.randint(
            2**62, (len(walks) * settings.negatives, len(types)), device=device
        ) % sizes.clamp(min=1)
        noise[:, 0] = walks[:, 0].repeat(settings.negatives)
        sequences = torch.cat([torch.where(walks >= 0, walks + offsets, -1), noise + offsets])
        ids, places, _ = ops.unique(sequences.int().flatten(), len(table))
        rows = table.detach()[ids].requires_grad_()
        skip_gram_loss(rows, places.view(sequences.shape), len(walks), settings.window).backward()
        assert rows.grad is not None
        table.grad = torch.sparse_coo_tensor(
            ids.long()[None], rows.grad, table.shape, is_coalesced=True, check_invariants=False
        )
        optimizer.step()
        done += 1
        saver.offer(EMBEDDING, state)
    return table.detach().narrow(0, first_rows[dataset.target], counts[dataset.target])


def _restore(state: State, table: Tensor, optimizer: torch.optim.Optimizer) -> int:
    table.detach().copy_(state["table"])
    optimizer.load_state_dict(state["optimizer"])
    return state["steps"]


def skip_gram_loss(rows: Tensor, sequences: Tensor, positives: int, window: int) -> Tensor:
    """A window pairs its first node with the others. The first `positives` sequences are walks."""
    windows = sequences.unfold(1, window, 1)
    (centres,) = ops.spmm(rows, [Adjacency.of_grid(windows[:, :, :1].flatten(0, 1))])
    contexts = windows[:, :, 1:]
    dots = ops.edge_dots(centres[None], rows[None], Adjacency.of_grid(contexts.flatten(0, 1)))
    dots, visited = dots.view(contexts.shape), contexts[:positives] >= 0
    attraction = (F.softplus(-dots[:positives]) * visited).sum() / visited.sum().clamp(min=1)
    return attraction + F.softplus(dots[positives:]).mean()
