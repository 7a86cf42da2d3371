import numpy as np
import pytest
import torch

from rgsn.ops import temporal

DECAYS = [0.0, 0.6, 1.0]


@pytest.mark.parametrize("seed", range(6))
def test_kernels_and_their_torch_formulas_equal_a_loop_over_the_edges(seed):
    random = np.random.default_rng(seed)
    count = [0, 1, 30, 300, 300, 300][seed]
    targets = torch.tensor(random.zipf(1.5, count) % 7)
    times = torch.tensor(random.choice([-np.inf, *range(20), np.inf], count))
    sources, x = torch.tensor(random.integers(9, size=count)), torch.randn(9, 2)
    nodes, at = torch.tensor(random.integers(-1, 8, 40)), torch.tensor(random.integers(-2, 22, 40))

    line = temporal.Timeline.of(sources, targets, times, 8)
    assert torch.equal(line.rows, temporal.order_in_torch(targets, times))
    span, whole = (
        line.until(nodes, at.double()),
        line.until(nodes, torch.full((40,), np.inf).double()),
    )
    assert torch.equal(span.ends, temporal.cut_in_torch(line.times, whole, at))
    given = x, line.sources, line.times, span
    means, sums = temporal.running_means(*given, DECAYS), temporal.running_sums(*given)
    maxima = temporal.running_maxima(x, line.sources, span)
    for found, formula in [
        (means, temporal.running_in_torch(*given, DECAYS, True).float()),
        (sums, temporal.running_in_torch(*given, [1.0], False)[:, 0]),
        (maxima, temporal.maxima_in_torch(x, line.sources, span)),
    ]:
        torch.testing.assert_close(found, formula, equal_nan=True)

    answered = []
    for queries, part, own in line.in_parts(nodes, at.double(), size=[1, 25, 1000][seed % 3]):
        answered += queries.tolist()
        found = temporal.running_sums(x, part.sources, part.times, own)
        assert torch.equal(found, sums[queries])
    assert sorted(answered) == list(range(40))

    offsets, positions = line.latest(span, 3)
    for query in range(40):
        seen = (targets == nodes[query]) & (times <= at[query])
        values, when = x[sources[seen]], times[seen]
        assert span.counts[query] == len(when)
        taken = line.times[positions[offsets[query] : offsets[query + 1]]]
        assert taken.tolist() == sorted(when.tolist())[-3:]
        torch.testing.assert_close(sums[query], values.double().sum(0))
        if not len(when):
            assert means[query].isnan().all()
            assert maxima[query].isnan().all()
            continue
        assert torch.equal(maxima[query], values.amax(0))
        later = (when.unique() > when[:, None]).sum(1)
        for decay, mean in zip(DECAYS, means[query], strict=True):
            torch.testing.assert_close(mean, decay**later @ values / (decay**later).sum())
