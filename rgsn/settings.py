"""The options that decide a run's result, each with its meaning, its default and its limits."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

from rgsn.errors import SettingError

ALL_NEIGHBOURS = -1
MOST_NEIGHBOURS = 1024
MOST_LAYERS = 64
OWN_TERMS = ("separate", "tied", "none")
PLUGGABLE = ("within", "across")  # the model's options that may name a user's class
UNITS = ("none", "messages", "output")

Limit = Callable[[str, Any], None]  # given an option's name and value, refuses a wrong one


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuses a value that is not among `choices`, and lists them."""
    if value not in choices:
        raise SettingError(f"{option}={value} is unknown. Choose from: {', '.join(choices)}.")


def check_range(option: str, value: float, low: float, high: float = math.inf) -> None:
    """Refuses a number that is not finite, or not from `low` to `high` inclusive."""
    if not (low <= value <= high and math.isfinite(value)):
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise SettingError(f"{option} must be {allowed}, not {value}.")


def check_name(option: str, value: str) -> None:
    """Refuses a name that could not be a folder's."""
    if not re.fullmatch(r"\w[\w.+-]*", value):
        raise SettingError(f"{option} may hold only letters, digits and . + - _, not {value!r}.")


def between(low: float, high: float = math.inf) -> Limit:
    """The limit of a number."""
    return partial(check_range, low=low, high=high)


def one_of(*choices: str) -> Limit:
    """The limit of a word."""
    return partial(check_choice, choices=choices)


class Checked:
    """Base of a dataclass whose fields declare limits, as in `Annotated[int, between(1, 64)]`."""

    prefix: ClassVar[str] = ""  # of its options' names on the command line

    def __post_init__(self) -> None:
        for option in fields(self):  # type: ignore[arg-type]
            for limit in getattr(option.type, "__metadata__", ()):
                if (value := getattr(self, option.name)) is not None:
                    limit(self.prefix + option.name, value)


Count = Annotated[int, between(1)]
Size = Annotated[int, between(1, 16_384)]
Depth = Annotated[int, between(1, MOST_LAYERS)]
Dropout = Annotated[float, between(0, 0.99)]
Positive = Annotated[float, between(1e-30)]


def _fanouts(option: str, fanouts: list[int]) -> None:
    allowed = range(1, MOST_NEIGHBOURS + 1)
    if not fanouts or not all(f == ALL_NEIGHBOURS or f in allowed for f in fanouts):
        raise SettingError(
            f"{option} must list numbers from 1 to {MOST_NEIGHBOURS}, or {ALL_NEIGHBOURS} for all "
            f"neighbours, as in [25,20], not {fanouts}."
        )


@dataclass
class ModelSettings(Checked):
    """The network. The defaults are R-GSN's.

    Args:
        name: what runs and tables call the model.
        family: the kind of layer, and the view of the graph that it runs on.
        depth: the number of layers.
        input_width: what each type's features are projected to; None reads them as they are.
        width: of the hidden layers.
        activation: after each hidden layer.
        dropout: after each hidden layer.
        input_dropout: on the input, when FT, which brings its own, is off.
        head: end in a linear head. Otherwise the last layer gives the logits, as in the paper.
        metapaths: for the models that follow them, such as `movie/actor/movie`.
        within: aggregates a relation's neighbours: `mean`, `sum`, `sim_attn`, `sim` or a plug-in.
        across: combines the relations: `sum`, `sim` or `file.py:Class`.
        own: the matrix of a node's own term: `separate`, `tied` to the relations', or `none`.
        unit: scale each layer's `messages` or its `output` to length 1.
        input_norm: whether Norm includes its LayerNorm of the input.
        heads: of the baselines' attention.
        attention_dropout: on the baselines' attention weights.
        batch_norm: in the baselines' hidden layers.
        hops: how far SGC and SIGN propagate the features beforehand.
    """

    prefix = "model."
    name: Annotated[str, check_name] = "rgsn"
    family: str = "relational"
    depth: Depth = 2
    input_width: Annotated[int | None, between(1, 16_384)] = 128
    width: Size = 64
    activation: Annotated[str, one_of("relu", "elu")] = "relu"
    dropout: Dropout = 0.5
    input_dropout: Dropout = 0.0
    head: bool = True
    metapaths: list[str] = field(default_factory=list)
    within: str = "sim_attn"
    across: str = "sim"
    own: Annotated[str, one_of(*OWN_TERMS)] = "separate"
    unit: Annotated[str, one_of(*UNITS)] = "none"
    input_norm: bool = True
    heads: Annotated[int, between(1, 256)] = 8
    attention_dropout: Dropout = 0.0
    batch_norm: bool = False
    hops: Depth = 1


@dataclass
class Metapath2vecSettings(Checked):
    """Embeddings learned from random walks, then frozen and appended to the target type's input.

    Args:
        enabled: whether to learn them.
        cycle: the meta-path that walks repeat; None takes the target type's, one after another.
        width: of an embedding.
        length: the steps in a walk.
        window: how many nodes in a row count as one context.
        walks: from each start node, in each epoch.
        negatives: random walks for each real one.
        batch_size: start nodes in a batch.
        epochs: passes over the start nodes.
        lr: the learning rate.
    """

    prefix = "metapath2vec."
    enabled: bool = False
    cycle: str | None = None
    width: Size = 128
    length: Size = 64
    window: int = 7
    walks: Size = 5
    negatives: Size = 5
    batch_size: Size = 128
    epochs: Size = 5
    lr: Positive = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("metapath2vec.window", self.window, 2, self.length + 1)


@dataclass
class Tricks(Checked):
    """The paper's three toggles, and those of rgsn-plus.

    Args:
        norm: the paper's normalisation of inputs, messages and outputs.
        ft: start the nodes that lack features from their neighbours' mean, and drop out inputs.
        flag: train on adversarially perturbed inputs.
        ft_dropout: FT's dropout on the input.
        flag_passes: FLAG's forward and backward passes in a step.
        flag_step: how far each of them moves the perturbation.
        paths: use features that are averaged along meta-paths.
        labels: use propagated training labels as an input.
        stages: rounds of self-training, after the first training.
        path_length: the most hops in a meta-path.
        path_width: the most columns carried along one.
        stage_share: the share of the nodes without a training label that get a pseudo-label.
        trees: blend in boosted trees over aggregates along meta-paths.
        degrees: use each node's edge counts, weights and edge columns as inputs. None does so on
            users' graphs alone.
        feature_paths: the meta-paths that features travel along; by default the shortest.
        label_paths: likewise for labels.
    """

    prefix = "tricks."
    norm: bool = True
    ft: bool = True
    flag: bool = False
    ft_dropout: Dropout = 0.5
    flag_passes: Annotated[int, between(1, 100)] = 3
    flag_step: Annotated[float, between(0)] = 1e-4
    paths: bool = False
    labels: bool = False
    stages: Annotated[int, between(0, 100)] = 0
    path_length: Annotated[int, between(1, 32)] = 4
    path_width: Annotated[int, between(1, 4096)] = 256
    stage_share: Annotated[float, between(0, 1)] = 0.9
    trees: bool = False
    degrees: bool | None = None
    feature_paths: list[str] = field(default_factory=list)
    label_paths: list[str] = field(default_factory=list)


@dataclass
class SamplerSettings(Checked):
    """How batches are drawn.

    Args:
        name: `neighbour`, `full`, or a baseline's own sampler.
        batch_size: seeds in a batch.
        fanouts: neighbours drawn at each hop, from the seeds outwards; -1 takes all.
        per_relation: a fan-out applies to each relation, instead of to all together.
        steps: batches in an epoch of the walk and budget samplers.
        hops: a walk's length; the budget sampler's rounds.
        parts: the cluster sampler's partitions.
        budget: nodes of each type that a round of the budget sampler adds.
    """

    prefix = "sampler."
    name: str = "neighbour"
    batch_size: Count = 1024
    fanouts: Annotated[list[int], _fanouts] = field(default_factory=lambda: [25, 20])
    per_relation: bool = False
    steps: Count = 30
    hops: Depth = 2
    parts: Count = 5000
    budget: Annotated[int, between(1, MOST_NEIGHBOURS)] = 520

    def fanouts_for(self, depth: int) -> list[int]:
        """One fan-out for each layer; the last one given serves all deeper hops."""
        return [*self.fanouts, *self.fanouts[-1:] * depth][:depth]


@dataclass
class OptimizerSettings(Checked):
    """AdamW.

    Args:
        lr: the learning rate.
        eps: added to the denominator of each update.
        weight_decay: its strength.
        decoupled: False is Adam with an L2 penalty.
        decay_biases: whether biases decay too.
        clip: the gradient's largest norm.
        one_cycle: the rate rises linearly to `lr`, and falls again.
    """

    prefix = "optimizer."
    lr: Annotated[float, between(0)] = 0.004
    eps: Positive = 1e-6
    weight_decay: Annotated[float, between(0)] = 0.01
    decoupled: bool = True
    decay_biases: bool = True
    clip: Annotated[float | None, between(1e-30)] = None
    one_cycle: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lr * self.weight_decay >= 1:
            raise SettingError("optimizer.lr times optimizer.weight_decay must be below 1.")


@dataclass
class TrainSettings(Checked):
    """The training loop.

    Args:
        epochs: the most that are trained.
        early_stopping: stop once the validation score has stopped improving.
        patience: evaluations after the best one, before stopping.
        patience_steps: also stop this many steps after the best, once two evaluations have fallen.
        select_by: the validation metric that picks the best epoch; None is the task's main one.
        challenger: also try R-GSN, and keep it instead if its validation loss is lower.
        evaluate_every: epochs between validations.
        capture: on a GPU, replay the step as a CUDA graph.
        compile: on a GPU, run the captured step through torch.compile instead of rgsn's kernels.
        deterministic: on a GPU, give the same bits in every run, without capture.
        host_memory: keep features and embedding tables off the GPU; None does so if they are large.
    """

    prefix = "train."
    epochs: Count = 100
    early_stopping: bool = True
    patience: Count = 10
    patience_steps: Annotated[int | None, between(1)] = None
    select_by: str | None = None
    evaluate_every: Count = 1
    capture: bool = True
    compile: bool | None = None
    deterministic: bool = False
    host_memory: bool | None = None
    challenger: bool = False


@dataclass
class EvaluationSettings(Checked):
    """How validation and test nodes are scored.

    Args:
        protocol: one pass over the whole graph, `batched` as in the paper, or on `sampled` batches.
        batch_size: of the batched and sampled protocols.
        repeats: samples around each batch, in the sampled protocol.
        svm: also score the test nodes' embeddings with an SVM, as Table 6 does.
    """

    prefix = "evaluation."
    protocol: Annotated[str, one_of("global", "batched", "sampled")] = "global"
    batch_size: Count = 64
    repeats: Count = 1
    svm: bool = False


@dataclass
class Settings(Checked):
    """All that decides a run's result, besides the data. Each section explains its own options.

    Args:
        seed: fixes every random choice in training.
        device: `cpu`, `cuda`, `cuda:1` and so on; `auto` takes a GPU if there is one.
    """

    model: ModelSettings = field(default_factory=ModelSettings)
    tricks: Tricks = field(default_factory=Tricks)
    metapath2vec: Metapath2vecSettings = field(default_factory=Metapath2vecSettings)
    sampler: SamplerSettings = field(default_factory=SamplerSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    evaluation: EvaluationSettings = field(default_factory=EvaluationSettings)
    seed: Annotated[int, between(0, 2**32 - 1)] = 0
    device: str = "auto"


def public_name(part: str) -> str:
    """An aggregator's name without its plug-in's folder, which a record must not hold."""
    return Path(part).name


def config_of(settings: Settings) -> dict[str, Any]:
    """The settings as plain data that holds no path."""
    config = asdict(settings)
    config["model"] |= {part: public_name(config["model"][part]) for part in PLUGGABLE}
    return config
