"""Turn finished runs into a table and boxplots, and say which differences are real.

  rgsn compare                                  every run in runs/, a table for each graph
  rgsn compare dataset=imdb model=rgcn,rgsn     only the runs that have these values
  rgsn compare -m model=rgcn,rgsn seed=0,1,2    one sweep: put compare in place of train
  rgsn compare --config-dir experiments +sweep=factorial dataset=imdb

Rows are compared seed by seed, so train each on the same seeds: five or more is good.
Nothing is trained here.

  metric=NAME             by default the task's main test score; or valid_accuracy, test_loss...
  against=first           the row that the others are compared with: first, a number, or all
  name=comparison         the files go to results/NAME/DATASET/
  code=latest             code=all also shows runs from before the training code changed
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast

from omegaconf import OmegaConf

from rgsn.cli import jobs
from rgsn.cli.config import Config, configure, table_names, with_default_model
from rgsn.cli.options import split_own
from rgsn.cli.publish import publish
from rgsn.cli.sweeps import axes
from rgsn.errors import RgsnError, SettingError
from rgsn.identity import GraphKey, by_graph, id_of_path, results_folder
from rgsn.records import Record
from rgsn.report import cells, effects, store
from rgsn.report.cells import Found
from rgsn.report.comparison import MANIFEST, Comparison, Design
from rgsn.report.page import markdown
from rgsn.report.render import write_comparison
from rgsn.settings import check_choice, check_name, config_of

# Options that say where and how runs are made, but choose none.
PLUMBING = ("paths.", "wandb.", "hydra.", "hydra/", "checkpoint=", "save_every=", "dataset.")
DATA_OPTIONS = ("dataset", "dataset.path")  # each value gets a table of its own


@dataclass
class Options:
    """The options that are this command's own, and choose no runs."""

    name: str | None = None
    metric: str | None = None
    against: str | None = None
    code: str = "latest"


class Graph(NamedTuple):
    """One graph among those that have finished runs."""

    name: str
    key: GraphKey


def main(arguments: list[str]) -> None:
    own, rest = split_own(Options, arguments)
    check_choice("code", own.code, ("latest", "all"))
    sweep = axes.read(rest)
    if sweep.multirun:  # the same jobs as `rgsn train` makes of it
        sweep = axes.read(with_default_model(rest))
    config = configure([o for o in sweep.fixed if o.startswith(("paths.", "wandb."))])
    name, design = own.name or sweep.name or "comparison", _design(sweep, own)
    check_name("name", name)
    source = Path(config.paths.runs).expanduser()
    if not (records := store.read_all(source)):
        raise RgsnError(f"{source} holds no finished run. Train some, or give paths.runs=FOLDER.")
    if sweep.multirun and own.code == "all":
        raise SettingError("code=all chooses among all runs, so it cannot go with -m or a sweep.")
    graphs = {
        Graph(dataset, key): runs
        for dataset, named in cells.by_dataset(records).items()
        for key, runs in by_graph(named).items()
    }
    if "dataset.path" in sweep.swept or any(o.startswith("dataset.path=") for o in sweep.fixed):
        graphs = dict(_at_paths(sweep, graphs))
    found = dict(_of_sweep(sweep, graphs) if sweep.multirun else _chosen(sweep, graphs, own.code))
    if not found:
        hint = "Give every option that the sweep had, or leave out -m." * sweep.multirun
        raise RgsnError(f"None of the {len(records):,} runs in {source} matches. {hint}".strip())
    for graph, (rows, notes) in found.items():
        comparison = Comparison(replace(design, notes=[*design.notes, *notes]), rows, graph.name)
        effects.page(comparison)  # refuses a wrong option before anything is replaced
        folder = _folder(config, name, graph)
        comparison = replace(comparison, graph=folder.name)
        comparison.store(folder)
        page = write_comparison(comparison, effects.page(comparison), folder)
        print(f"{markdown(page)}\nWritten to {folder}\n")
        publish(config, folder)


def _design(sweep: axes.Sweep, own: Options) -> Design:
    """What to compare, from the options and from a ready-made sweep's file in compare/."""
    design = Design(title=own.name or sweep.name or Design.title)
    if sweep.folder and (path := Path(sweep.folder, f"compare/{sweep.name}.yaml")).exists():
        design = cast(Design, OmegaConf.to_object(OmegaConf.merge(design, OmegaConf.load(path))))
    if own.against:
        design = replace(design, against=own.against, contrasts=[])
    return replace(design, metric=own.metric or design.metric)


def _at_paths(
    sweep: axes.Sweep, graphs: dict[Graph, list[Record]]
) -> Iterator[tuple[Graph, list[Record]]]:
    """The runs on the tables at dataset.path as they are now or, if none is, as they were."""
    for values in sweep.grid([option for option in DATA_OPTIONS if option in sweep.swept]):
        config = sweep.configure(values)
        place, contents = id_of_path(config.dataset.path or ""), jobs.load(config).fingerprint
        for graph, runs in graphs.items():
            current = cells.by_fingerprint(runs).get(contents)
            if current or graph.key.id == place:
                yield graph, current or runs


def _chosen(
    sweep: axes.Sweep, graphs: dict[Graph, list[Record]], code: str
) -> Iterator[tuple[Graph, Found]]:
    """For each graph, every setting among the runs that have the given values."""
    wanted = {option: sweep.choices(option) for option in sweep.swept if option != "dataset.path"}
    for line in sweep.fixed:
        option, _, value = line.partition("=")
        if option == "dataset.name" or not line.startswith(PLUMBING):
            wanted[option] = [value]
    if "dataset.name" in wanted:
        wanted.pop("dataset", None)  # that names the loader, and this the graph
    wanted = {o: [axes.as_recorded(o, value) for value in values] for o, values in wanted.items()}
    chosen = set(map(id, cells.choose([r for runs in graphs.values() for r in runs], wanted)))
    for graph, records in graphs.items():
        if runs := [record for record in records if id(record) in chosen]:
            rows, notes = cells.discover(cells.on_latest_data(runs), by_code=code == "all")
            yield graph, (rows, notes + cells.left_out(runs, rows))


def _of_sweep(
    sweep: axes.Sweep, graphs: dict[Graph, list[Record]]
) -> Iterator[tuple[Graph, Found]]:
    """For each graph, exactly the sweep's cells."""
    factors = [option for option in sweep.swept if option not in ("seed", *DATA_OPTIONS)]
    if "seed" in sweep.swept or any(line.startswith("seed=") for line in sweep.fixed):
        seeds = sweep.choices("seed") if "seed" in sweep.swept else [str(sweep.configure({}).seed)]
        graphs = {graph: cells.choose(runs, {"seed": seeds}) for graph, runs in graphs.items()}
    for shared in sweep.grid([option for option in DATA_OPTIONS if option in sweep.swept]):
        wanted = []
        for values in sweep.grid(factors):
            config = sweep.configure(shared | values)
            levels = {o.lstrip("+"): axes.as_recorded(o, value) for o, value in values.items()}
            wanted.append((levels or {"model": config.model.name}, config_of(config.settings)))
        for graph, runs in graphs.items():
            if graph.name == config.dataset.name and (found := cells.fill(wanted, runs)):
                yield graph, found


def _folder(config: Config, name: str, graph: Graph) -> Path:
    """Where a comparison goes. It may replace another comparison of its graph, and nothing else."""
    check_name("The data set's name", graph.name)
    parent = Path(config.paths.results).expanduser() / name
    if name in (*table_names(), "schema"):
        raise SettingError(f"{parent} is kept for other results. Choose another name=.")
    folder = results_folder(parent, graph.name, graph.key)
    is_comparison = (folder / MANIFEST).exists() and store.holds_records(folder)
    is_source = folder.resolve().is_relative_to(Path(config.paths.runs).expanduser().resolve())
    if is_source if is_comparison else any(folder.glob("[!.]*")):
        raise SettingError(f"{folder} is kept for other results. Choose another name=.")
    return folder
