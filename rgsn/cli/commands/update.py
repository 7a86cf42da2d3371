"""Recompute only the predictions that changes to your tables affect.

  rgsn update run=runs/tables dataset.path=graph.yaml out=changed.csv

It compares the tables with those of the last update, or at first with those of training, and
writes the predictions that moved. all=true writes every prediction. What it needs next time is
kept in live.pt and live.pt.changes in the run's folder, or where state= says.
"""

from dataclasses import dataclass
from pathlib import Path

from rgsn.cli import trained
from rgsn.errors import SettingError


@dataclass
class Options(trained.RunOptions):
    out: str = "changed.csv"
    all: bool = False
    state: str | None = None
    device: str = "cpu"


def main(arguments: list[str]) -> None:
    options = trained.parse(Options, arguments)
    if options.dataset.path is None:
        raise SettingError("Give dataset.path=…, the graph.yaml of the changed tables.")
    if options.at is not None:
        raise SettingError("update follows the latest time in the data. Use rgsn predict at=….")
    from rgsn.data.tables.write import write_table
    from rgsn.predictor.live import Live

    out, predictor = trained.output(options.out), options.as_trained()
    state = Path(options.state).expanduser() if options.state else options.folder / "live.pt"
    if out.resolve() == state.resolve():
        raise SettingError("out= and state= must be two files.")
    live = Live.load(state, predictor, mapped=True) if state.exists() else predictor.live()
    update = live.update_to(options.dataset.path)
    trained.show_notes(update.notes)
    write_table(live.predict() if options.all else update.predictions, out)
    live.save(state)  # last: if the output cannot be written, the next call finds the same changes
    how = ", with a full pass where that was cheaper" * update.full_pass
    moved = update.predictions["id"].nunique()
    print(f"{moved:,} predictions moved; {update.recomputed:,} vectors were recomputed{how}.")
    if update.drift is not None:
        print(f"SIM's weights are frozen; they have drifted by {update.drift:.1e}.")
    print(f"Written to {out}")
