import pytest
import torch
import torch.nn.functional as F
from scipy.stats import chisquare, kstest
from torch.testing import assert_close

from rgsn import ops
from rgsn.ops import backend, rowwise
from rgsn.ops.cpu import memory


@pytest.fixture(params=["kernel", "formula"], autouse=True)
def either_form(request, monkeypatch):
    """The formula is what a GPU runs."""
    if request.param == "formula":
        monkeypatch.setattr(backend, "use_cpu_kernel", lambda x: False)


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_same(ours, expected, leaves):
    push = torch.randn_like(ours)
    assert_close(ours, expected, atol=1e-12, rtol=0)
    assert_close(
        *(torch.autograd.grad(y, leaves, push) for y in (ours, expected)), atol=1e-10, rtol=0
    )


def test_l2_normalize():
    x = leaf(100, 7)
    assert_same(ops.l2_normalize(x), F.normalize(x), x)


def test_cosines():
    x, u = leaf(100, 7), leaf(3, 7)
    assert_same(ops.cosines(x, u), u @ F.normalize(x).T, (x, u))
    assert_same(ops.cosines(x.detach(), u), u @ F.normalize(x).T, u)


@pytest.mark.parametrize("count", [1, 3])
def test_weighted_sum(count):
    terms, weights = leaf(count, 100, 7), leaf(count)
    assert_same(ops.weighted_sum(list(terms)), terms.sum(0), terms)
    expected = torch.einsum("k,krc->rc", weights, terms)
    assert_same(ops.weighted_sum(list(terms), weights), expected, (terms, weights))


@pytest.mark.parametrize("drop", [0.0, 0.4])
def test_relu_dropout_is_relu_then_dropout(drop):
    x = leaf(100, 7)
    torch.manual_seed(1)
    expected = ops.dropout(x.relu(), drop)
    torch.manual_seed(1)
    assert_same(ops.relu_dropout(x, drop), expected, x)
    assert ops.relu_dropout(x * torch.nan, drop).isnan().all()  # so that divergence is noticed


@pytest.mark.parametrize("drop", [0.0, 0.4])
def test_relu_dropout_with_a_slope_is_prelu_then_dropout(drop):
    x, slope = leaf(100, 7), leaf(1)
    torch.manual_seed(1)
    expected = ops.dropout(F.prelu(x, slope), drop)
    torch.manual_seed(1)
    assert_same(ops.relu_dropout(x, drop, slope), expected, (x, slope))


def test_flag_ascent():
    shift, gradient = torch.randn(9, 5), torch.randint(-2, 3, (9, 5)).float()
    expected = shift + 0.25 * gradient.sign()
    assert_close(ops.flag_ascent(shift, gradient, 0.25), expected)


def test_cross_entropy_leaves_out_rows_without_a_label(monkeypatch):
    monkeypatch.setattr(rowwise, "MANY_LOGITS", 0)
    logits, labels = leaf(100, 7), torch.randint(-1, 7, (100,))
    known = labels >= 0
    expected = -logits.log_softmax(1)[known, labels[known]].sum()
    assert_same(ops.cross_entropy(logits, labels), expected, logits)


def test_scaled_rows_act_as_their_product():
    x, rows, u, weight, bias = (
        leaf(30, 7).detach(),
        torch.randint(30, (20,)),
        leaf(1, 7),
        leaf(4, 7),
        leaf(4),
    )
    norm = torch.nn.LayerNorm(7, dtype=torch.float64)
    norm.load_state_dict({"weight": torch.randn(7), "bias": torch.randn(7)})
    sources = torch.randint(-1, 20, (9, 3)).index_fill(0, torch.tensor(4), -1)  # one has no edge

    def layer(x):
        edges = [ops.Adjacency.of_grid(sources)] * 2
        means = ops.spmm_means(x, edges, ops.cosines(x, u), [0, -1])
        mapped = [ops.linear(part, weight, b) for part in [x, *means] for b in (bias, None)]
        return torch.cat([part.flatten() for part in [*mapped, ops.materialize(means[0])]])

    scaled = ops.gather_scaled(x, rows, None, 0.0, norm)
    assert not scaled.rows.requires_grad
    assert_same(layer(scaled), layer(norm(x[rows])), (u, weight, bias, *norm.parameters()))


def test_msg_norm():
    z, g, scale = leaf(100, 7), leaf(100, 7), leaf()
    expected = z + scale * z.norm(dim=1, keepdim=True) * F.normalize(g)
    assert_same(ops.msg_norm(z, g, scale), expected, (z, g, scale))


def test_a_zero_row_gives_zero_and_no_flood_of_gradient():
    x = torch.zeros(2, 3, requires_grad=True)
    total = ops.l2_normalize(x).sum() + ops.cosines(x, torch.ones(1, 3)).sum()
    total = total + (ops.msg_norm(x, x, torch.tensor(1.0)) - x).sum()
    total.backward()
    assert total == 0
    assert not x.grad.any()


@pytest.mark.parametrize("drop", [0.0, 0.4])
@pytest.mark.parametrize("normed", [False, True])
@pytest.mark.parametrize("source", ["features", "table", "rows"])
def test_gather_rows_is_look_up_shift_dropout_norm(drop, normed, source):
    x, shift = leaf(80, 7).requires_grad_(source != "features"), leaf(80, 7)
    rows = None if source == "rows" else torch.randint(80, (80,), dtype=torch.int32)
    norm = torch.nn.LayerNorm(7, dtype=torch.float64)
    norm.load_state_dict({"weight": torch.randn(7), "bias": torch.randn(7)})

    torch.manual_seed(1)
    mask = ops.dropout(torch.ones_like(shift), drop)
    torch.manual_seed(1)
    ours = ops.gather_rows(x, rows, shift, drop, norm if normed else None)

    expected = ((x if rows is None else x[rows]) + shift) * mask
    leaves = [shift, *([x] if x.requires_grad else []), *(norm.parameters() if normed else [])]
    assert_same(ours, norm(expected) if normed else expected, leaves)


@pytest.mark.parametrize("width", [1, 64, 150])
def test_rows_of_any_width_and_another_precision_than_their_norm(width):
    x, norm = leaf(9, width), torch.nn.LayerNorm(width)
    norm.load_state_dict({"weight": torch.randn(width), "bias": torch.randn(width)})
    expected = F.layer_norm(x, (width,), norm.weight.double(), norm.bias.double())
    norm = norm if backend.use_cpu_kernel(x) else norm.double()  # torch refuses the mix
    assert_same(ops.layer_norm(x, norm), expected, x)


def test_dropout_masks_are_independent_and_unbiased():
    out = ops.dropout(torch.ones(4000, 128), 0.3)
    assert_close(out.unique(), torch.tensor([0, 1 / 0.7]))
    kept, again = (out > 0).long(), (ops.dropout(torch.ones(4000, 128), 0.3) > 0).long()
    for a, b in [(kept[::2], kept[1::2]), (kept[:, ::2], kept[:, 1::2]), (kept, again)]:
        expected = [a.numel() * share for share in (0.09, 0.21, 0.21, 0.49)]
        assert chisquare((2 * a + b).flatten().bincount(), expected).pvalue > 0.001


def test_uniform():
    values = ops.uniform(torch.empty(0), 500, 128, 1e-4)
    assert kstest(values.flatten(), "uniform", (-1e-4, 2e-4)).pvalue > 0.001


def test_memory_is_recycled_only_when_no_view_of_it_is_left():
    ops.release_memory()
    first = memory.empty(torch.empty(0), 1000, 1000)
    address, view = first.data_ptr(), first[5:].detach()
    del first
    second = memory.empty(view, 1000, 1000)
    assert second.data_ptr() != address
    del view
    assert memory.empty(second, 990, 1000).data_ptr() == address
