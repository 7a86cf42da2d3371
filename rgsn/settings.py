"""Every option, with its default and the values that are allowed."""

import math
import os
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from rgsn.errors import SettingError

ALL_NEIGHBOURS = -1
MOST_NEIGHBOURS = 1024
MOST_LAYERS = 64
WIDEST = 16_384
OWN_TERMS = ("separate", "tied", "none")
PLUGGABLE = ("within", "across")  # the model's options that may name a user's class
UNITS = ("none", "messages", "output")


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise SettingError(f"{option}={value} is unknown. Choose from: {', '.join(choices)}.")


def check_range(option: str, value: float, low: float, high: float = math.inf) -> None:
    if not (low <= value <= high and math.isfinite(value)):
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise SettingError(f"{option} must be {allowed}, not {value}.")


def check_name(option: str, value: str) -> None:
    """Names become folders."""
    if not re.fullmatch(r"\w[\w.+-]*", value):
        raise SettingError(f"{option} may hold only letters, digits and . + - _, not {value!r}.")


@dataclass
class ModelSettings:
    name: str = "rgsn"
    family: str = "relational"  # a kind of layer, and the view of the graph that it runs on
    depth: int = 2
    input_width: int | None = 128  # None: the first layer reads the features as they are
    width: int = 64
    activation: str = "relu"
    dropout: float = 0.5
    input_dropout: float = 0.0  # FT brings its own
    head: bool = True  # False: the last layer's output is the logits, as in the paper
    metapaths: list[str] = field(default_factory=list)  # such as movie/actor/movie
    # The four-step layer's parts.
    within: str = "sim_attn"
    across: str = "sim"
    own: str = "separate"
    unit: str = "none"
    input_norm: bool = True  # whether Norm includes its LayerNorm of the input
    # The baselines' parts.
    heads: int = 8
    attention_dropout: float = 0.0
    batch_norm: bool = False
    hops: int = 1

    def __post_init__(self) -> None:
        check_name("model.name", self.name)
        check_range("model.depth", self.depth, 1, MOST_LAYERS)
        check_range("model.width", self.width, 1, WIDEST)
        if self.input_width is not None:
            check_range("model.input_width", self.input_width, 1, WIDEST)
        for option in ("dropout", "input_dropout", "attention_dropout"):
            check_range(f"model.{option}", getattr(self, option), 0, 0.99)
        check_choice("model.activation", self.activation, ("relu", "elu"))
        check_choice("model.own", self.own, OWN_TERMS)
        check_choice("model.unit", self.unit, UNITS)
        check_range("model.heads", self.heads, 1, 256)
        check_range("model.hops", self.hops, 1, MOST_LAYERS)


@dataclass
class Metapath2vecSettings:
    """Embeddings learned from walks, then frozen and appended to the target type's input."""

    enabled: bool = False
    cycle: str | None = None  # None: the target type's meta-paths, one after another
    width: int = 128
    length: int = 64
    window: int = 7
    walks: int = 5  # from each start node, in each epoch
    negatives: int = 5
    batch_size: int = 128
    epochs: int = 5
    lr: float = 0.01

    def __post_init__(self) -> None:
        for option in ("width", "length", "walks", "negatives", "batch_size", "epochs"):
            check_range(f"metapath2vec.{option}", getattr(self, option), 1, WIDEST)
        check_range("metapath2vec.window", self.window, 2, self.length + 1)
        check_range("metapath2vec.lr", self.lr, 1e-30)


@dataclass
class Tricks:
    norm: bool = True
    ft: bool = True
    flag: bool = False
    ft_dropout: float = 0.5
    flag_passes: int = 3
    flag_step: float = 1e-4
    # Beyond the paper.
    paths: bool = False  # meta-path features
    labels: bool = False  # label propagation as an input
    stages: int = 0  # of self-training, after the first training
    path_length: int = 4
    path_width: int = 256
    stage_share: float = 0.9  # of the nodes without a training label that are taught

    def __post_init__(self) -> None:
        check_range("tricks.ft_dropout", self.ft_dropout, 0, 0.99)
        check_range("tricks.flag_passes", self.flag_passes, 1, 100)
        check_range("tricks.flag_step", self.flag_step, 0)
        check_range("tricks.stages", self.stages, 0, 100)
        check_range("tricks.path_length", self.path_length, 1, 32)
        check_range("tricks.path_width", self.path_width, 1, 4096)
        check_range("tricks.stage_share", self.stage_share, 0, 1)


@dataclass
class SamplerSettings:
    name: str = "neighbour"
    batch_size: int = 1024
    fanouts: list[int] = field(default_factory=lambda: [25, 20])  # from the seeds outwards
    per_relation: bool = False
    steps: int = 30  # batches in an epoch of the walk and budget samplers
    hops: int = 2  # a walk's length; the budget sampler's rounds
    parts: int = 5000  # of the cluster sampler
    budget: int = 520  # nodes of each type that a round adds

    def __post_init__(self) -> None:
        for option in ("batch_size", "steps", "parts"):
            check_range(f"sampler.{option}", getattr(self, option), 1)
        check_range("sampler.hops", self.hops, 1, MOST_LAYERS)
        check_range("sampler.budget", self.budget, 1, MOST_NEIGHBOURS)
        if not self.fanouts:
            raise SettingError("sampler.fanouts needs at least one number, as in [25,20].")
        for fanout in self.fanouts:
            if fanout != ALL_NEIGHBOURS and fanout not in range(1, MOST_NEIGHBOURS + 1):
                raise SettingError(
                    f"Each of sampler.fanouts must be from 1 to {MOST_NEIGHBOURS}, "
                    f"or {ALL_NEIGHBOURS} for all neighbours, not {fanout}."
                )

    def fanouts_for(self, depth: int) -> list[int]:
        """One fan-out for each layer; the last one given serves all deeper hops."""
        return [*self.fanouts, *self.fanouts[-1:] * depth][:depth]


@dataclass
class OptimizerSettings:
    lr: float = 0.004
    eps: float = 1e-6
    weight_decay: float = 0.01
    decoupled: bool = True  # False: Adam with an L2 penalty instead of AdamW
    decay_biases: bool = True
    clip: float | None = None  # the gradient's largest norm
    one_cycle: bool = False  # lr is then the peak of a linear rise and fall

    def __post_init__(self) -> None:
        check_range("optimizer.lr", self.lr, 0)
        check_range("optimizer.eps", self.eps, 1e-30)
        check_range("optimizer.weight_decay", self.weight_decay, 0)
        if self.clip is not None:
            check_range("optimizer.clip", self.clip, 1e-30)
        if self.lr * self.weight_decay >= 1:
            raise SettingError("optimizer.lr times optimizer.weight_decay must be below 1.")


@dataclass
class TrainSettings:
    epochs: int = 100
    early_stopping: bool = True
    patience: int = 10  # in evaluations
    patience_steps: int | None = None  # also stop this many steps, and two falls, after the best
    select_by: str = "accuracy"
    evaluate_every: int = 1
    capture: bool = True  # on a GPU: replay the step as a CUDA graph
    compile: bool | None = None  # on a GPU: compile the captured step; None does so for long jobs
    deterministic: bool = False  # on a GPU: the same bits in every run, without capture
    host_memory: bool | None = None  # keep features and tables off the GPU; None: if they are large

    def __post_init__(self) -> None:
        check_range("train.epochs", self.epochs, 1)
        check_range("train.patience", self.patience, 1)
        if self.patience_steps is not None:
            check_range("train.patience_steps", self.patience_steps, 1)
        check_choice("train.select_by", self.select_by, ("accuracy", "loss"))
        check_range("train.evaluate_every", self.evaluate_every, 1)


@dataclass
class EvaluationSettings:
    protocol: str = "global"
    batch_size: int = 64  # of the batched and sampled protocols
    repeats: int = 1  # samples around each batch, in the sampled protocol
    svm: bool = False

    def __post_init__(self) -> None:
        check_choice("evaluation.protocol", self.protocol, ("global", "batched", "sampled"))
        check_range("evaluation.repeats", self.repeats, 1)
        check_range("evaluation.batch_size", self.batch_size, 1)


@dataclass
class Settings:
    """With the data, these decide a run's result."""

    model: ModelSettings = field(default_factory=ModelSettings)
    tricks: Tricks = field(default_factory=Tricks)
    metapath2vec: Metapath2vecSettings = field(default_factory=Metapath2vecSettings)
    sampler: SamplerSettings = field(default_factory=SamplerSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    seed: int = 0
    device: str = "auto"

    def __post_init__(self) -> None:
        check_range("seed", self.seed, 0, 2**32 - 1)


def public_name(part: str) -> str:
    """Without a plug-in's folder, which a record must not hold."""
    return Path(part).name


def config_of(settings: Settings) -> dict[str, Any]:
    """The settings as plain data that holds no path."""
    config = asdict(settings)
    config["model"] |= {part: public_name(config["model"][part]) for part in PLUGGABLE}
    return config


def under_torchrun() -> bool:
    """As one of several processes."""
    return "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1


def _folder(variable: str, name: str) -> str:
    return os.environ.get(variable) or str(user_cache_path("rgsn") / name)


@dataclass
class Paths:
    data: str = field(default_factory=lambda: _folder("RGSN_DATA", "data"))
    cache: str = field(default_factory=lambda: _folder("RGSN_CACHE", "built"))
    runs: str = "runs"
    results: str = "results"


@dataclass
class WandbSettings:
    mode: str = field(default_factory=lambda: os.environ.get("WANDB_MODE", "offline"))
    project: str = "rgsn"
    entity: str | None = None
    group: str | None = None
    job_type: str | None = None

    def __post_init__(self) -> None:
        check_choice("wandb.mode", self.mode, ("offline", "online", "disabled"))
