"""Every model in conf/, through the one loop."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.model_selection import ShuffleSplit, cross_validate
from sklearn.svm import LinearSVC
from torch.testing import assert_close

import rgsn
from rgsn.cli.config import configure
from rgsn.models import Network
from rgsn.settings import Metapath2vecSettings, OptimizerSettings
from rgsn.train.metapath2vec import metapath2vec, skip_gram_loss
from rgsn.train.optimizer import Optimizer
from rgsn.train.svm import svm_scores
from tests import archives
from tests.configs import MODELS, configured
from tests.graphs import network_on, random_dataset, small_settings, with_task

SHORT = ["dataset=mini-arxiv", "train.epochs=2", "metapath2vec.epochs=1", "sampler.steps=2"]
SHORT += ["metapath2vec.walks=1"]
BIPARTITE = {("author", "writes", "paper"): 90, ("paper", "about", "field"): 70}
GRAPHS = {
    "mag": lambda: archives.MAG.to_dataset("mag", "stand-in"),
    "one type": lambda: archives.ARXIV.to_dataset("arxiv", "stand-in"),
    "sparse features, no edges among targets": lambda: random_dataset(
        edges=BIPARTITE, widths={"paper": -20, "field": 3}, dtype=torch.float32
    ),
}


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("model", MODELS)
def test_it_trains_on_any_schema_and_its_checkpoint_opens(model, graph, device):
    settings = configured(f"model={model}", f"device={device}", *SHORT).settings
    dataset = GRAPHS[graph]()
    run, fit = rgsn.run(dataset, settings), rgsn.fit(dataset, settings)
    network = rgsn.load_checkpoint(run.folder / "checkpoint.pt").network
    assert all(np.isfinite(list(run.record.metrics.values())))
    assert sum(parameter.numel() for parameter in network.parameters()) == run.record.parameters
    if device.type == "cpu":  # where one seed gives the same bits
        assert_close(network.state_dict(), fit.network.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("model", MODELS)
def test_held_out_labels_change_no_weight(model):
    settings = configured(f"model={model}", "device=cpu", *SHORT).settings
    dataset, settings.train.epochs = GRAPHS["mag"](), 1
    train = dataset.task.training_labels()
    relabelled = with_task(dataset, labels=torch.where(train >= 0, train, (dataset.labels + 1) % 4))
    assert_close(
        *(rgsn.fit(d, settings).network.state_dict() for d in (dataset, relabelled)), atol=0, rtol=0
    )


def test_the_skip_gram_loss_pairs_each_window_s_first_node_with_the_rest():
    rows = torch.randn(9, 4, dtype=torch.float64, requires_grad=True)
    sequences = torch.tensor(
        [[0, 1, 2, 3, 4], [5, 6, -1, -1, -1], [0, 7, 8, 7, 1]], dtype=torch.int32
    )

    def dots(walks):
        pairs = [
            (w[i], w[j])
            for w in walks.tolist()
            for i in range(3)
            for j in (i + 1, i + 2)
            if w[j] >= 0
        ]
        return torch.stack([rows[a] @ rows[b] for a, b in pairs])

    expected = (
        -F.logsigmoid(dots(sequences[:2])).mean() - (1 - dots(sequences[2:]).sigmoid()).log().mean()
    )
    ours = skip_gram_loss(rows, sequences, 2, 3)
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(loss, rows) for loss in (ours, expected)))


def test_metapath2vec_puts_linked_nodes_close_together(device):
    dataset = GRAPHS["one type"]()
    settings = Metapath2vecSettings(width=16, length=10, window=2, epochs=30, lr=0.05)
    x = F.normalize(metapath2vec(dataset, settings, device)).cpu()
    sources, targets = dataset.graph.edges()
    assert (x[sources] * x[targets]).sum(1).mean() > (x @ x.T).mean() + 0.2


def test_the_svm_protocol():
    labels = torch.randint(3, (301,))
    x = torch.randn(301, 5) * 7 + 9 * torch.eye(5)[labels]
    expected = {}
    for share, held_out in [(20, 0.8), (40, 0.6), (60, 0.4), (80, 0.2)]:
        splits = [
            next(ShuffleSplit(1, test_size=held_out, random_state=182_318 + i).split(x))
            for i in range(10)
        ]
        scores = cross_validate(
            LinearSVC(dual=False), x.double(), labels, cv=splits, scoring=["f1_macro", "f1_micro"]
        )
        expected |= {
            f"svm_{a}_f1_{share}": scores[f"test_f1_{a}"].mean() for a in ("macro", "micro")
        }
    assert svm_scores(x, labels) == pytest.approx(expected)


@pytest.mark.parametrize("head", [False, True])
def test_the_svm_gets_the_last_hidden_layer_of_the_test_nodes_in_ascending_order(head, monkeypatch):
    given = []
    monkeypatch.setattr("rgsn.train.evaluation.svm_scores", lambda *pair: given.extend(pair) or {})
    dataset, settings = random_dataset(dtype=torch.float32), small_settings(head=head, epochs=6)
    settings.evaluation.svm, settings.train.select_by = True, "loss"
    fit, test = rgsn.fit(dataset, settings), dataset.splits["test"].sort().values
    batch = rgsn.build_graph(dataset, settings).full_batch("paper", 2)
    hidden = fit.network.on_batch(batch, fit.network.read(batch)).embeddings
    assert hidden.shape == (40, 5)
    assert_close(given, [hidden[test], dataset.labels[test]])
    assert fit.best_epoch == min(fit.history, key=lambda epoch: epoch["valid_loss"])["epoch"]


def test_an_l2_penalty_reaches_the_tables_as_plain_adam_s_does():
    network, graph = network_on(random_dataset(), small_settings())
    plain = Network(network.layout, network.model, network.tricks).double()
    plain.load_state_dict(network.state_dict())
    ours = Optimizer(network, OptimizerSettings(0.01, 1e-8, 0.1, decoupled=False), 3)
    theirs, batch = (
        torch.optim.Adam(plain.parameters(), 0.01, weight_decay=0.1),
        graph.full_batch("paper", 2),
    )
    for _ in range(3):
        rows = ours.begin(batch.nodes)
        theirs.zero_grad()
        (network(batch, rows) + plain(batch)).sum().backward()
        ours.step(batch.nodes, rows)
        theirs.step()
    assert_close(network.state_dict(), plain.state_dict())


def test_hgt_s_schedule_and_decay():
    network, _ = network_on(random_dataset(), small_settings())
    settings = configure(["dataset=ogbn-mag", "model=hgt"]).optimizer
    optimizer, rates = Optimizer(network, settings, 3200), []
    for _ in range(3200):
        rates.append(optimizer.adam.lr)
        optimizer.step({}, {})
    assert (rates[0], max(rates), rates[-1]) == pytest.approx((2e-5, 5e-4, 2e-6), rel=0.1)
    assert np.argmax(rates) == pytest.approx(160, abs=1)
    assert set(optimizer.adam.parameters[optimizer.adam.decayed :]) == {
        p for name, p in network.named_parameters() if name.endswith("bias")
    }
