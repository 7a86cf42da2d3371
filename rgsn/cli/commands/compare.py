"""Turn finished runs into a table and boxplots, and say which differences are real.

  rgsn compare                                  every run in runs/, a table for each data set
  rgsn compare dataset=imdb model=rgcn,rgsn     only the runs that have these values
  rgsn compare -m model=rgcn,rgsn seed=0,1,2    one sweep: put compare in place of train
  rgsn compare --config-dir experiments +sweep=factorial dataset=imdb

Rows are compared seed by seed, so train each on the same seeds: five or more is good.
Nothing is trained here.

  metric=test_accuracy    or valid_accuracy, test_macro_f1, test_loss and so on
  against=first           the row that the others are compared with: first, a number, or all
  name=comparison         the files go to results/NAME/DATASET/
  code=latest             code=all also shows runs from before the training code changed
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from omegaconf import OmegaConf

from rgsn.cli import jobs
from rgsn.cli.config import Config, configure, table_names
from rgsn.cli.publish import publish
from rgsn.cli.sweeps import axes
from rgsn.errors import RgsnError, SettingError
from rgsn.records import Record
from rgsn.report import cells, effects
from rgsn.report.cells import Found
from rgsn.report.comparison import MANIFEST, Comparison, Design
from rgsn.report.page import markdown
from rgsn.report.render import render_comparison
from rgsn.settings import check_choice, check_name, config_of

# Options that say where and how runs are made, but choose none.
PLUMBING = ("paths.", "wandb.", "hydra.", "hydra/", "checkpoint=", "save_every=", "dataset.")


@dataclass
class Options:
    name: str | None = None
    metric: str | None = None
    against: str | None = None
    code: str = "latest"


def main(arguments: list[str]) -> None:
    own, rest = axes.split_own(Options, arguments)
    check_choice("code", own.code, ("latest", "all"))
    sweep = axes.read(rest)
    config = configure([o for o in sweep.fixed if o.startswith(("paths.", "wandb."))])
    name, design = own.name or sweep.name or "comparison", _design(sweep, own)
    check_name("name", name)
    source = Path(config.paths.runs).expanduser()
    paths = cells.find_records(source)
    if not paths:
        raise RgsnError(f"{source} holds no finished run. Train some, or give paths.runs=FOLDER.")
    records = [Record.read(path) for path in paths]
    if any(line.startswith("dataset.path=") for line in sweep.fixed):  # graphs may share a name
        graph = jobs.load(sweep.configure({})).fingerprint
        records = [r for r in records if r.provenance.get("data_fingerprint") == graph]
    if sweep.multirun and own.code == "all":
        raise SettingError("code=all chooses among all runs, so it cannot go with -m or a sweep.")
    found = _of_sweep(sweep, records) if sweep.multirun else _chosen(sweep, records, own.code)
    if not found:
        hint = "Give every option that the sweep had, or leave out -m." * sweep.multirun
        raise RgsnError(f"None of the {len(paths):,} runs in {source} matches. {hint}".strip())
    for dataset, (rows, notes) in found.items():
        comparison = Comparison(replace(design, notes=[*design.notes, *notes]), rows)
        folder = _folder(config, name, dataset, paths)
        effects.page(comparison)  # refuses a wrong option before anything is replaced
        comparison.store(folder)
        print(f"{markdown(render_comparison(comparison, folder))}\nWritten to {folder}\n")
        publish(config, folder)


def _design(sweep: axes.Sweep, own: Options) -> Design:
    """A ready-made sweep may have a file of the same name in compare/."""
    design = Design(title=own.name or sweep.name or Design.title)
    if sweep.folder and (path := Path(sweep.folder, f"compare/{sweep.name}.yaml")).exists():
        design = cast(Design, OmegaConf.to_object(OmegaConf.merge(design, OmegaConf.load(path))))
    if own.against:
        design = replace(design, against=own.against, contrasts=[])
    return replace(design, metric=own.metric or design.metric)


def _chosen(sweep: axes.Sweep, records: list[Record], code: str) -> dict[str, Found]:
    wanted = {option: sweep.choices(option) for option in sweep.swept}
    for line in sweep.fixed:
        option, _, value = line.partition("=")
        if option == "dataset.name" or not line.startswith(PLUMBING):
            wanted[option] = [value]
    if "dataset.name" in wanted:
        wanted.pop("dataset", None)  # that names the loader, and this the graph
    wanted = {o: [axes.as_recorded(o, value) for value in values] for o, values in wanted.items()}
    found = {}
    for dataset, runs in cells.by_dataset(cells.choose(records, wanted)).items():
        rows, notes = cells.discover(cells.by_fingerprint(runs)[0], by_code=code == "all")
        found[dataset] = rows, notes + cells.left_out(runs, rows)
    return found


def _of_sweep(sweep: axes.Sweep, records: list[Record]) -> dict[str, Found]:
    factors = [o for o in sweep.swept if o not in ("seed", "dataset")]
    if "seed" in sweep.swept or any(line.startswith("seed=") for line in sweep.fixed):
        seeds = sweep.choices("seed") if "seed" in sweep.swept else [str(sweep.configure({}).seed)]
        records = cells.choose(records, {"seed": seeds})
    by_dataset, found = cells.by_dataset(records), {}
    for shared in sweep.grid(["dataset"] if "dataset" in sweep.swept else []):
        wanted = []
        for values in sweep.grid(factors):
            config = sweep.configure(shared | values)
            levels = {o.lstrip("+"): axes.as_recorded(o, value) for o, value in values.items()}
            wanted.append((levels or {"model": config.model.name}, config_of(config.settings)))
        if rows := cells.fill(wanted, by_dataset.get(config.dataset.name, [])):
            found[config.dataset.name] = rows
    return found


def _folder(config: Config, name: str, dataset: str, sources: list[Path]) -> Path:
    check_name("The data set's name", dataset)
    folder = Path(config.paths.results).expanduser() / name / dataset
    foreign = not (folder / MANIFEST).exists() and any(folder.glob("[!.]*"))
    is_source = any(path.is_relative_to(folder) for path in sources)
    if name in (*table_names(), "schema") or foreign or is_source:
        raise SettingError(f"{folder} is kept for other results. Choose another name=.")
    return folder
