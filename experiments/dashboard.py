"""Saves a W&B workspace and a report for the runs that rgsn logs. Needs `wandb login`."""

import argparse
import json
from pathlib import Path
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws

from rgsn.cli import publish
from rgsn.cli.config import load_table, table_names
from rgsn.cli.tuning import search
from rgsn.environment import WandbSettings
from rgsn.errors import RgsnError
from rgsn.outputs import write_output

DATASET = "dataset.name"
MOST_RUNS = 100


def curve(title: str, metric: str, **options: Any) -> wr.LinePlot:
    return wr.LinePlot(title=title, x="epoch", y=[metric], max_runs_to_show=MOST_RUNS, **options)


def bars(title: str, *metrics: str) -> wr.BarPlot:
    summaries = [wr.SummaryMetric(metric) for metric in metrics]
    return wr.BarPlot(
        title=title, metrics=summaries, groupby_rangefunc="stddev", max_runs_to_show=MOST_RUNS
    )


def scores() -> list[Any]:
    return [
        bars("Test accuracy", "test_accuracy"),
        bars("Validation accuracy", "valid_accuracy"),
        bars("Test macro-F1", "test_macro_f1"),
    ]


def learning() -> list[Any]:
    return [
        curve("Validation accuracy", "valid_accuracy"),
        curve("Validation loss", "valid_loss"),
        curve("Training loss", "train_loss"),
    ]


def relation_weights() -> list[Any]:
    """By pattern, since the names are those of the graph's relations."""
    layers = {"The first layer": "1", "The second layer": "2", "Deeper layers": r"([3-9]|\d\d)"}
    return [
        wr.LinePlot(title=title, x="epoch", metric_regex=f"^sim/layer{number}/")
        for title, number in layers.items()
    ]


def cost() -> list[Any]:
    return [
        curve("Nodes per second", "nodes_per_second"),
        curve("Seconds of training in an epoch", "train_seconds"),
        curve("Seconds of evaluation in an epoch", "evaluation_seconds"),
        bars("Parameters", "parameters"),
        bars("Best epoch", "best_epoch"),
    ]


def tables(differences: bool = True, figure: bool = True) -> list[Any]:
    return [
        wr.WeavePanelSummaryTable(table_name=publish.TABLE),
        *[wr.WeavePanelSummaryTable(table_name=publish.DIFFERENCES)] * differences,
        *[wr.MediaBrowser(title="Boxplots", media_keys=[publish.FIGURE])] * figure,
    ]


def tuning() -> list[Any]:
    options = [
        "optimizer.lr",
        "optimizer.weight_decay",
        "model.dropout",
        "model.width",
        "model.depth",
    ]
    axes = [wr.ParallelCoordinatesPlotColumn(wr.Config(option)) for option in options]
    score = wr.ParallelCoordinatesPlotColumn(wr.SummaryMetric("valid_accuracy"))
    return [wr.ParallelCoordinatesPlot(title="Trials", columns=[*axes, score])]


def workspace(entity: str, project: str) -> ws.Workspace:
    parts = {
        "Scores": scores(),
        "Learning curves": learning(),
        "SIM's relation weights": relation_weights(),
        "Cost": cost(),
        "Tables and figures": tables(),
    }
    return ws.Workspace(
        entity=entity,
        project=project,
        name="rgsn",
        sections=[
            ws.Section(name=name, panels=panels, is_open=True) for name, panels in parts.items()
        ],
        runset_settings=ws.RunsetSettings(
            groupby=[ws.Config(DATASET), ws.Metric("Group"), ws.Metric("JobType")]
        ),
    )


def report(entity: str, project: str) -> wr.Report:
    def grid(panels: list[Any], filters: str, *groupby: str) -> wr.PanelGrid:
        return wr.PanelGrid(
            runsets=[wr.Runset(filters=filters, groupby=list(groupby))], panels=panels
        )

    blocks: list[Any] = [wr.TableOfContents()]
    for spec in filter(lambda spec: spec.rows, map(load_table, table_names())):
        group = f"Metric('Group') == '{spec.name}' and Metric('JobType')"
        ranking = [bars("SVM macro-F1 at 20%", "svm_macro_f1_20")] * (spec.layout == "svm")
        blocks += [
            wr.H1(spec.heading("each data set")),
            grid(
                tables(bool(spec.contrasts), bool(spec.figure)), f"{group} == '{publish.JOB_TYPE}'"
            ),
            grid(
                [*(ranking or scores()), *learning()],
                f"{group} != '{publish.JOB_TYPE}'",
                f"config.{DATASET}",
                "JobType",
            ),
        ]
    blocks += [wr.H1("Searches"), grid(tuning(), f"Metric('JobType') == '{search.JOB_TYPE}'")]
    return wr.Report(
        entity=entity, project=project, title="rgsn: the paper's tables", blocks=blocks
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("make dashboard", description=__doc__)
    parser.add_argument("--entity", help="a W&B user or group; by default, your own")
    parser.add_argument("--project", default=WandbSettings().project)
    parser.add_argument("--out", type=Path, help="write both as JSON here, and contact no server")
    options = parser.parse_args(arguments)
    if options.out:
        views = {"workspace": workspace, "report": report}
        specs = {
            name: build(options.entity or "anyone", options.project)._to_model().spec
            for name, build in views.items()
        }
        plain = {
            n: s.model_dump(mode="json", by_alias=True, exclude_none=True) for n, s in specs.items()
        }
        write_output(options.out, json.dumps(plain, indent=1) + "\n")
        return
    try:
        entity = options.entity or wandb.Api().default_entity
        if not entity:
            parser.error("your account has no default entity: give --entity")
        report(entity, options.project).save()  # first, since it makes a missing project
        workspace(entity, options.project).save()
    except wandb.Error as error:
        raise SystemExit(f"W&B did not save the dashboard: {error}") from error


if __name__ == "__main__":
    try:
        main()
    except RgsnError as error:
        raise SystemExit(str(error)) from None
