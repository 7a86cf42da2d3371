import shutil
from pathlib import Path

import dgl
import dgl.function as fn
import pytest
import torch

import rgsn
from rgsn.cli.main import main
from rgsn.errors import SettingError
from rgsn.infer import infer
from rgsn.nn import RelationalLayer, Sum, Within, plugins, within
from tests.graphs import WIDTH, random_dataset
from tests.shops import EXAMPLES, copy_shop, trained

MAXIMUM = f"{EXAMPLES}/maximum.py:Maximum"
EVEN = """from rgsn.nn import Across
class Even(Across):
    def forward(self, means):
        return means.new_full((len(means),), 1 / len(means))
"""


@pytest.mark.parametrize("values_at_once", [20, 2**24])
def test_a_maximum_is_dgl_s_maximum_of_the_transformed_messages(monkeypatch, values_at_once):
    monkeypatch.setattr(within, "MESSAGE_VALUES", values_at_once)
    graph = dgl.rand_graph(30, 50)
    maximum = plugins.resolve("within", MAXIMUM, {}, Within)
    layer, x = RelationalLayer(graph, 3, 9, maximum, Sum, norm=False), torch.randn(30, 3)
    graph.ndata["m"] = layer.transforms[0](x)
    graph.update_all(fn.copy_u("m", "m"), fn.max("m", "most"))
    expected = layer.updates[0].own(x) + graph.ndata["most"]
    torch.testing.assert_close(layer(graph, {"_N": x})["_N"], expected)


@pytest.mark.parametrize(
    "options",
    [
        "sampler.name=neighbour tricks.flag=true",
        "sampler.name=full",
        "sampler.name=cluster sampler.parts=4 sampler.batch_size=2",
        "sampler.name=walk sampler.steps=1 evaluation.protocol=batched",
        "model=mgsn",
        "model=gsn",
    ],
)
def test_plug_ins_run_in_every_mode(options, device):
    Path("even.py").write_text(EVEN)
    parts = f"model.within={MAXIMUM}", "model.across=even.py:Even", f"device={device}"
    predictor = trained(None, *options.split(), *parts)
    network, graph = predictor.network, predictor.graph
    whole = network(graph.full_batch("book", len(network.layers)))
    torch.testing.assert_close(infer(network, graph).logits, whole)
    chance = float(predictor.task.calibrated(whole.detach())[0].softmax(0).max())
    assert predictor.explain("b001").probability == pytest.approx(chance, abs=1e-5)
    if network.model.family == "relational":
        assert predictor.live().predict().probability[0] == pytest.approx(chance, abs=1e-5)


def test_an_edited_plug_in_trains_afresh_and_a_checkpoint_never_runs_it(capsys):
    copy_shop()
    path = Path(shutil.copy(EXAMPLES / "maximum.py", "mine.py")).resolve()
    option = f"model.within={path}:Maximum"
    command = ["train", "dataset=tables", "dataset.path=shop", "train.epochs=2", option]
    assert main(command) == main(command) == 0
    (first,) = Path("runs").rglob("record.json")
    assert str(path.parent) not in first.read_text()
    path.write_text(path.read_text().replace("amax", "amin"))
    assert main(command) == 0
    assert len(list(Path("runs").rglob("record.json"))) == 2

    assert main(["predict", "run=runs"]) == 1
    assert "Say where it is" in capsys.readouterr().err
    assert main(["predict", "run=runs", option]) == 0
    with pytest.warns(UserWarning, match="edited"):
        rgsn.Predictor.load(first.parent, within=f"{path}:Maximum")


def test_a_plug_in_s_hash_covers_the_user_s_modules_that_it_imports(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("helper_of_plugin.py").write_text(EVEN)
    Path("outer.py").write_text("from helper_of_plugin import Even")
    before = plugins.digest("outer.py:Even")
    Path("helper_of_plugin.py").write_text(EVEN.replace("1 /", "2 /"))
    monkeypatch.setattr(plugins, "_digests", {})  # as in a new process
    assert plugins.digest("outer.py:Even") != before


@pytest.mark.parametrize(
    "name", ["absent.py:X", "no_such_module:X", f"{EXAMPLES}/maximum.py:Tensor"]
)
def test_a_wrong_name_is_refused(name):
    with pytest.raises(SettingError, match=name.rpartition(":")[2]):
        trained(None, f"model.within={name}")


def test_the_layer_runs_on_the_blocks_of_dgl_s_data_loader():
    graph = random_dataset().graph
    layers = [RelationalLayer(graph, WIDTH, WIDTH, across=Sum) for _ in range(2)]
    x = {name: torch.randn(graph.num_nodes(name), WIDTH) for name in graph.ntypes}
    expected = layers[1](graph, layers[0](graph, x))["paper"]
    sampler = dgl.dataloading.MultiLayerFullNeighborSampler(2)
    loader = dgl.dataloading.DataLoader(graph, {"paper": torch.arange(40)}, sampler, batch_size=7)
    for inputs, seeds, blocks in loader:
        h = {name: x[name][ids] for name, ids in inputs.items() if len(ids)}
        for layer, block in zip(layers, blocks, strict=True):
            h = layer(block, h)
        torch.testing.assert_close(h["paper"], expected[seeds["paper"]])
    with pytest.raises(SettingError, match="must have the shape"):
        layers[0](graph, x | {"author": x["author"][:3]})
