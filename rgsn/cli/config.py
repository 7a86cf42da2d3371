"""From Hydra's configuration to typed settings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, cast

from hydra import compose, initialize_config_dir
from hydra._internal.hydra import Hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

import rgsn
from rgsn.cli.datasets import DatasetChoice
from rgsn.cli.quoting import protect_paths
from rgsn.cli.quoting import quoted as quoted
from rgsn.cli.words import CONF as CONF
from rgsn.cli.words import escaped
from rgsn.environment import Paths, WandbSettings
from rgsn.errors import SettingError
from rgsn.identity import GraphKey, results_folder
from rgsn.report.spec import TableSpec
from rgsn.settings import Settings, between, check_choice

NETWORK_OPTION = re.compile(
    r"[+~]*(model|tricks|sampler|metapath2vec|row|sweep|evaluation\.protocol)\b|-cd|--config-dir"
)


@dataclass
class Config(Settings):
    """A command's options: the settings, the data, and where and how runs are kept.

    Args:
        checkpoint: keep the weights.
        save_every: seconds between saves of an unfinished run; None saves as often as is cheap.
    """

    dataset: DatasetChoice = field(default_factory=DatasetChoice)
    paths: Paths = field(default_factory=Paths)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    checkpoint: bool = True
    save_every: Annotated[float | None, between(0)] = None

    @property
    def settings(self) -> Settings:
        """The part that decides a run's result."""
        return Settings(**{part.name: getattr(self, part.name) for part in fields(Settings)})

    def results_folder(self, name: str) -> Path:
        """Where the table `name` goes for this graph, and for no other of the same name."""
        parent, choice = Path(self.paths.results).expanduser() / name, self.dataset
        if choice.path is None:
            return results_folder(parent, choice.name, GraphKey(choice.name, "unknown"))
        key = GraphKey(choice.graph_id, choice.load(self.paths).fingerprint)
        return results_folder(parent, choice.name, key)


def register() -> None:
    """Tells Hydra the schema, anew each time, since some defaults come from the environment."""
    ConfigStore.instance().store(name="schema", node=Config)
    OmegaConf.register_new_resolver("rgsn.on", _on, replace=True)
    OmegaConf.register_new_resolver("rgsn.plus", _plus, replace=True)


def _on(dataset: str, there: Any, elsewhere: Any, *, _root_: DictConfig) -> Any:
    return there if _root_.dataset.recipe == dataset else elsewhere


def _plus(option: str, *, _root_: DictConfig) -> Any:
    """An option of rgsn-plus, whose settings follow from the data. They are chosen once."""
    # By the data's options, since Hydra also resolves this while they are still being merged.
    cache, key = OmegaConf.get_cache(_root_)["rgsn.plus"], repr((_root_.dataset, _root_.paths))
    if key not in cache:
        choice, paths = (cast(Any, OmegaConf.to_object(_root_[p])) for p in ("dataset", "paths"))
        cache[key] = rgsn.plus_settings(choice.load(paths))
    return attrgetter(option)(cache[key])


def validate(composed: DictConfig) -> Config:
    """Turns what Hydra composed into a `Config`, whose limits refuse any wrong value."""
    if composed.model.name in (
        "rgsn-plus",
        "auto",
    ):  # here, so that a fault in the data keeps its message
        _plus("seed", _root_=composed)
    # Hydra lets `+name=value` add any key; merging into the schema refuses one that is not in it.
    plain = escaped(OmegaConf.to_container(composed, resolve=True))
    return cast(Config, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Config), plain)))


@contextmanager
def session() -> Iterator[Hydra]:
    """Hydra, ready to compose."""
    register()
    with initialize_config_dir(str(CONF), "rgsn", version_base="1.3"):
        yield cast(Hydra, GlobalHydra.instance().hydra)


def configure(overrides: list[str]) -> Config:
    """Composes conf/ with `overrides`, and checks the result."""
    with session():
        return validate(compose("config", protect_paths(overrides)))


def search_path(folder: str | None) -> list[str]:
    """Hydra's --config-dir as an override, which also reaches a launcher's workers."""
    if folder is None:
        return []
    if not Path(folder).is_dir():
        raise SettingError(f"--config-dir {folder} is not a folder.")
    return [f"hydra.searchpath=[{quoted(f'file://{Path(folder).absolute()}')}]"]


def with_default_model(arguments: list[str]) -> list[str]:
    """On users' tables the default is `model=auto`. An option of the network itself means R-GSN."""
    tabular = [word for word in arguments if word in ("dataset=tables", "dataset=relbench")]
    if not tabular or any(map(NETWORK_OPTION.match, arguments)):
        return arguments
    at = arguments.index(tabular[0]) + 1
    return [*arguments[:at], "model=auto", *arguments[at:]]


def chosen_datasets(defaults: list[str], overrides: list[str]) -> list[str]:
    """The data set that `overrides` choose, or else `defaults`."""
    named = [o.removeprefix("dataset=") for o in overrides if o.startswith("dataset=")]
    return named[-1:] or defaults


def table_names() -> list[str]:
    """The tables that conf/ describes."""
    return sorted(path.stem for path in CONF.glob("table/*.yaml"))


def load_table(name: str) -> TableSpec:
    """A table's description in conf/."""
    check_choice("table", name, table_names())
    stored = OmegaConf.load(CONF / "table" / f"{name}.yaml")
    return cast(
        TableSpec, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(TableSpec), stored))
    )
