"""What the recommender's two sets of rules have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from numpy.typing import NDArray

from rgsn.rewrite import Graph, Pattern, Rule, Step, TypeGraph

HELD_OUT = "User", "heldOut", "Post"  # the user has rated the post, in a row that is not learned
WEAKEST, STRONGEST = 0.2, 0.8  # the paper's strengths: its rules diverge on much larger ones


class Scale(NamedTuple):
    """The range of the user's strengths, which is mapped to the paper's."""

    low: float
    high: float

    def normalize(self, strengths: NDArray) -> NDArray:
        """From the user's scale to the paper's."""
        return WEAKEST + (strengths - self.low) / self._width * (STRONGEST - WEAKEST)

    def denormalize(self, scores: NDArray) -> NDArray:
        """From the paper's scale to the user's."""
        return self.low + (scores - WEAKEST) / (STRONGEST - WEAKEST) * self._width

    @property
    def _width(self) -> float:
        return self.high - self.low or 1.0


class Rules(NamedTuple):
    """The rules that make up a model."""

    types: TypeGraph
    new_post: Rule
    new_engagement: Rule  # flags the post's author, as in the paper
    training: Step  # retrains the flagged authors, and clears their flags
    predict: Rule
    engaged: Pattern  # each `reader` and `post` of an engagement


class Model(ABC):
    """A graph with its rules. Users and posts are node ids; strengths are about 0.2 to 0.8."""

    rules: Rules

    def __init__(self, graph: Graph | None = None) -> None:
        self.graph = Graph(self.rules.types) if graph is None else graph

    @abstractmethod
    def start(self, mean: float) -> None:
        """Adds the nodes that hold global values, such as the `mean` strength."""

    @abstractmethod
    def add_users(self, count: int) -> None:
        """Adds users who have no engagements yet."""

    def add_posts(self, authors: NDArray) -> None:
        """Adds a post for each of `authors`."""
        self.rules.new_post(self.graph, authors)

    def add_engagements(self, readers: NDArray, posts: NDArray, strengths: NDArray) -> None:
        """Adds an engagement for each row, and flags the posts' authors for training."""
        self.rules.new_engagement(self.graph, readers, posts, strengths)

    def train(self) -> None:
        """Retrains the authors who have new engagements."""
        self.rules.training(self.graph)

    def predict(self, readers: NDArray, posts: NDArray) -> NDArray:
        """The predicted strength of each pair."""
        return self.rules.predict(self.graph, readers, posts).numpy()

    def fit_prior(self) -> None:
        """Learns the prior from all the engagements, and flags every author for training."""
        self.graph.set("Prior", "mean", self.graph.get("Engagement", "strength").mean())
        if not self.graph.get("User", "upd").all():  # a needless write would drop cached matches
            self.graph.set("User", "upd", True)
