"""The kernels that only a GPU has give what the plain formulas give."""

import pytest
import torch
import torch.nn.functional as F
from scipy.stats import chisquare
from torch.testing import assert_close

from rgsn import ops
from rgsn.graph import Block, Schema
from rgsn.nn import RelationalLayer
from rgsn.nn.across import Sim, Sum
from rgsn.nn.within import Mean, SimAttention
from rgsn.ops import Adjacency, backend

RELATIONS, EPS = 7, 1e-5


def unit_rows(x):
    length = x.norm(dim=-1, keepdim=True)
    return x * (length > 0) / length.clamp(min=1e-12)


def reference(stack, parameters, targets, unit, sim):
    z, messages = stack[0] + parameters[0], unit_rows(stack[1:]) if unit else stack[1:]
    if sim:
        p = F.pad(messages.sum(1) / targets, (0, 0, 0, RELATIONS - len(messages)))
        p, q = (v / (v.norm(dim=-1, keepdim=True) + EPS) for v in (p, p.mean(0)))
        messages = messages * (p @ q).softmax(0)[: len(messages), None, None]
    if len(parameters) == 1:
        return z + messages.sum(0)
    _, scale, gain, shift = parameters
    updated = z + scale * z.norm(dim=1, keepdim=True) * unit_rows(messages.sum(0))
    return F.layer_norm(updated, gain.shape, gain, shift, EPS)


@pytest.mark.parametrize(
    ("shape", "unit", "sim", "norm"),
    [
        ((4, 70, 64), True, True, True),
        ((2, 9, 349), True, True, True),
        ((3, 40, 5), False, True, False),
        ((4, 40, 5), True, False, True),
        ((3, 40, 5), False, False, False),
        ((3, 0, 5), True, True, True),
    ],
)
def test_the_update_and_its_gradients(shape, unit, sim, norm, triton_device):
    from rgsn.ops.cuda.update import FusedUpdate, UpdateOptions

    like = {"dtype": torch.float64, "device": triton_device}
    stack, width = torch.randn(shape, **like), shape[2]
    stack[1:, :2] = 0  # targets without neighbours
    stack[3:] = 0  # and a relation without edges
    sizes = [(width,), (), (width,), (width,)][: 4 if norm else 1]
    leaves = [part.requires_grad_() for part in [stack, *(torch.randn(s, **like) for s in sizes)]]
    targets = torch.tensor(max(shape[1] - 2, 1), device=triton_device)

    options = UpdateOptions(unit, RELATIONS * sim, EPS, EPS)
    ours = FusedUpdate.apply(options, stack, targets, *leaves[1:], *[None] * (5 - len(leaves)))
    expected = reference(stack, leaves[1:], targets, unit, sim)

    assert_close(ours, expected)
    grad = torch.randn_like(ours)
    assert_close(*(torch.autograd.grad(out, leaves, grad) for out in (ours, expected)))


def random_edges(targets, sources, most, device, weighted=False):
    """The first target has `most` edges, the second none."""
    degrees = torch.cat([torch.tensor([most, 0]), torch.randint(4, (targets - 2,))])
    listed = F.pad(torch.randint(sources, (int(degrees.sum()),)), (0, 1), value=-1)
    weights = torch.rand(len(listed), dtype=torch.float64) if weighted else None
    return Adjacency.of_offsets(F.pad(degrees.cumsum(0), (1, 0)), listed, weights).to(device)


@pytest.mark.parametrize(
    ("within", "across", "scaled"), [(SimAttention, Sim, True), (Mean, Sum, False)]
)
def test_a_sampled_layer_and_its_gradients(within, across, scaled, triton_device, monkeypatch):
    from rgsn.ops.cuda import edgewise, hubs

    monkeypatch.setattr(hubs, "HUB", 8)
    monkeypatch.setattr(hubs, "PIECE", 4)
    monkeypatch.setattr(edgewise, "SUMMING_PROGRAMS", 3)
    relations = [("a", "x", "a"), ("b", "y", "a"), ("a", "z", "b"), ("c", "w", "b")]
    sources, sizes = {"a": 9, "b": 7, "c": 3}, {"a": 4, "b": 3, "c": 2}
    edges = {
        r: random_edges(
            sizes[r[2]], sources[r[0]], 10 if r[1] == "x" else 3, triton_device, r[1] == "y"
        )
        for r in relations
    }
    own = {n: Adjacency.of_grid(torch.arange(size)[:, None] - 1) for n, size in sizes.items()}
    block = Block(sizes, edges, own).to(triton_device)
    like = {"dtype": torch.float64, "device": triton_device}
    layer = RelationalLayer(Schema(tuple(sources), tuple(relations)), 6, 5, within, across, scaled)
    rows = {
        n: torch.randn(count, 6, **like, requires_grad=n != "a") for n, count in sources.items()
    }
    scaling = [torch.randn(6, **like, requires_grad=True) for _ in range(2)]
    x = {name: ops.Scaled(each, *scaling) for name, each in rows.items()} if scaled else rows
    leaves = [rows["b"], rows["c"], *scaling, *layer.to(**like).parameters()]
    grad = torch.randn(sum(sizes.values()), 5, **like)

    def run():
        out = torch.cat(list(layer(block, x).values()))
        return out, torch.autograd.grad(out, leaves, grad, allow_unused=True)

    ours = run()
    monkeypatch.setattr(backend, "use_gpu_kernel", lambda x: False)
    assert_close(ours, run())


@pytest.mark.parametrize("drop", [0.0, 0.4])
@pytest.mark.parametrize("learns", [False, True])
def test_input_rows_are_look_up_shift_dropout_norm(drop, learns, triton_device):
    like = {"dtype": torch.float64, "device": triton_device}
    x = torch.randn(30, 20, **like, requires_grad=learns)
    shift, norm = torch.randn(70, 20, **like, requires_grad=True), torch.nn.LayerNorm(20, **like)
    rows = torch.randint(-1, 30, (70,), dtype=torch.int32, device=triton_device)

    def standard(*given):
        torch.manual_seed(1)
        return ops.gather_scaled(*given, drop, norm).rows

    of_ones = standard(torch.ones_like(shift), None, None)
    kept = of_ones >= 0 if drop else 1
    ours = standard(x, rows, shift)
    expected = F.layer_norm((x[rows.clamp(min=0)] + shift) * kept / (1 - drop), (20,))

    assert_close(ours, expected)
    grad, leaves = torch.randn_like(ours), [shift, x][: 1 + learns]
    assert_close(*(torch.autograd.grad(out, leaves, grad) for out in (ours, expected)))


def test_input_masks_are_independent_and_unbiased(triton_device):
    ones, norm = torch.ones(400, 128, device=triton_device), torch.nn.LayerNorm(128)
    kept, again = (
        (ops.gather_scaled(ones, None, None, 0.3, norm).rows > 0).long().cpu() for _ in range(2)
    )
    for a, b in [(kept[::2], kept[1::2]), (kept[:, ::2], kept[:, 1::2]), (kept, again)]:
        expected = [a.numel() * share for share in (0.09, 0.21, 0.21, 0.49)]
        assert chisquare((2 * a + b).flatten().bincount(), expected).pvalue > 0.001


def test_flag_ascent(triton_device):
    shift, gradient = torch.randn(300, 5), torch.randint(-2, 3, (300, 5)).float()
    expected = shift + 0.25 * gradient.sign()
    found = ops.flag_ascent(shift.to(triton_device), gradient.to(triton_device), 0.25)
    assert_close(found.cpu(), expected)


@pytest.mark.parametrize("count", [1, 5])
def test_a_gpu_draws_the_edges_that_a_cpu_draws(count, triton_device):
    pool = [random_edges(20, 50, most, "cpu") for most in (30, 2, 7)]
    ids, key = torch.randint(-1, 20, (90,), dtype=torch.int32), torch.tensor([7])
    given = [each.to(triton_device) for each in pool], ids.to(triton_device), key.to(triton_device)

    drawn = ops.draw_edges(*given, count, (6, 2), padded=True)

    for ours, expected in zip(drawn, ops.draw_edges(pool, ids, key, count, (6, 2)), strict=True):
        assert ours.degrees.tolist() == expected.degrees.tolist()
        assert ours.sources[ours.sources >= 0].tolist() == expected.edge_list()[0].sources.tolist()
        assert (ours.edge_list()[0].sources >= 0).all()


@pytest.mark.parametrize("size", [10, 700])
def test_distinct_ids_are_numbered_as_far_as_there_is_room(size, triton_device):
    ids = torch.randint(-1, 900, (700,), dtype=torch.int32, device=triton_device)
    distinct = sorted(set(ids.tolist()) - {-1})
    numbers = {node: at for at, node in enumerate(distinct[:size])}

    found, places, count = ops.unique(ids, 900, size)

    assert (found.tolist(), count) == ((distinct + [-1] * size)[:size], len(distinct))
    assert places.tolist() == [numbers.get(node, -1) for node in ids.tolist()]
