"""What the recommender asks of a set of rules."""

from abc import ABC, abstractmethod

from numpy.typing import NDArray

from rgsn.rewrite import Graph, Pattern, TypeGraph


class Model(ABC):
    """Users and posts are node ids, and strengths lie in about the paper's range, 0.2 to 0.8.

    A new engagement flags its post's author, as in the paper.
    """

    types: TypeGraph
    unseen: Pattern  # each `post` that could be recommended to a `reader`

    def __init__(self, graph: Graph | None = None) -> None:
        self.graph = Graph(self.types) if graph is None else graph

    @abstractmethod
    def start(self, mean: float) -> None: ...

    @abstractmethod
    def add_users(self, count: int) -> None: ...

    @abstractmethod
    def add_posts(self, authors: NDArray) -> None: ...

    @abstractmethod
    def add_engagements(self, readers: NDArray, posts: NDArray, strengths: NDArray) -> None: ...

    @abstractmethod
    def train(self) -> None:
        """Retrains the flagged authors, and clears their flags."""

    @abstractmethod
    def predict(self, readers: NDArray, posts: NDArray) -> NDArray: ...

    def renew(self) -> None:
        """Learns the prior again, and flags every author."""
        self.graph.set("Prior", "mean", self.graph.get("Engagement", "strength").mean())
        if not self.graph.get("User", "upd").all():  # else the cached matches still hold
            self.graph.set("User", "upd", True)
