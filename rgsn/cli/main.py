"""Picks the command. Each is imported only when it is run, so that help answers at once."""

import ast
import atexit
import gc
import os
import sys
from importlib import import_module
from pathlib import Path

from rgsn import lazy
from rgsn.cli.words import with_ogb_names

FOLDER = Path(__file__).with_name("commands")
GROUPS = {
    "Train": ("init", "train", "tune", "data"),
    "Use a trained run": ("predict", "embed", "explain", "update"),
    "Make tables and reports": ("table", "figures", "all", "compare", "report"),
    "Rewrite graphs": ("grenn", "recommend"),
    "Check this machine": ("doctor",),
}
COMMANDS = [name for names in GROUPS.values() for name in names]


def help_of(command: str) -> str:
    """The module's docstring, read without importing it."""
    return str(ast.get_docstring(ast.parse((FOLDER / f"{command}.py").read_bytes())))


def usage() -> str:
    """The list of commands."""
    lines = ["usage: rgsn COMMAND [name=value ...]"]
    for group, names in GROUPS.items():
        lines += ["", group]
        lines += [f"  {name:11}{help_of(name).splitlines()[0]}" for name in names]
    return "\n".join(
        [
            *lines,
            "",
            "New here? `rgsn train` trains R-GSN on a small generated graph in a few seconds.",
            "Your own data? `rgsn init DATABASE_OR_FOLDER` drafts the graph.yaml to train on.",
            "`rgsn COMMAND --help` gives examples.",
        ]
    )


def main(argv: list[str] | None = None) -> int:
    """Runs a command line, by default this process's, and returns its exit status."""
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command not in COMMANDS and not {"-h", "--help"} & {command, *arguments}:
        known = ", ".join(COMMANDS)
        print(f"rgsn: {command} is not a command. Choose from: {known}.", file=sys.stderr)
        return 2
    # Idle threads soon sleep. By default they spin, which stalls a job that shares its cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if argv is None:
        take_over_process()
    try:
        _run(command, arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("rgsn: Stopped. Give the same command to go on.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader has had enough, as in `rgsn data | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for Python's last flush
        return 141
    except Exception as error:
        from rgsn.cli import failures  # brings in Hydra

        failures.show(error)
        return 1
    return 0


def take_over_process() -> None:
    """Tunes the interpreter for a process that runs nothing but rgsn."""
    lazy.is_command = True
    # Imports make half a million lasting objects. Searching them for garbage, again and again and
    # then at exit, would take longer than a small run's training.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _run(command: str, arguments: list[str]) -> None:
    if command not in COMMANDS or {"-h", "--help"} & set(arguments):
        print(help_of(command) if command in COMMANDS else usage())
        return
    arguments = with_ogb_names(arguments)
    if command in ("train", "tune", "data"):
        from rgsn.cli.datasets import with_description_here

        arguments = with_description_here(arguments)
    import_module(f"rgsn.cli.commands.{command}").main(arguments)
