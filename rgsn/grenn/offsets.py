"""The default recommender: a reader's base, plus offsets for the author, the post and their tie.

It minimises the squared error plus a shrinkage times each squared offset, which has one answer.
With the prior (the mean and the bases) held fixed, no author's offsets depend on another's.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from rgsn.grenn.model import HELD_OUT, Model, Rules
from rgsn.rewrite import Pattern, Rule, TypeGraph, alap, repeat, sequence
from rgsn.settings import check_range

PRIOR_SWEEPS = 10
SWEEPS_A_ROUND, MOST_ROUNDS = 6, 100
TOLERANCE = 1e-5  # an author has settled once a sweep moves its offsets by less
LEAST_GAIN = 1e-4  # the share of the validation error that another shrinkage must save


@dataclass(frozen=True)
class Shrinkage:
    """The ridge penalties. Each is like that many engagements that say an offset is 0.

    Args:
        reader: for a reader's base, around the mean.
        author, post: for the offset of an author, and of a post.
        tie: for the offset of one reader with one author.
    """

    reader: float = 4.0
    author: float = 4.0
    post: float = 4.0
    tie: float = 4.0

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            check_range(f"shrinkage.{name}", value, 1e-6, 1e12)

    def scaled(self, name: str, factor: float) -> "Shrinkage":
        """A copy with one penalty times `factor`, kept within the searched range."""
        return replace(self, **{name: min(max(getattr(self, name) * factor, 2**-4), 2**12)})


KINDS = tuple(asdict(Shrinkage()))

TYPES = TypeGraph(
    nodes={
        "User": {"base": float, "offset": float, "upd": bool, "moved": float, "rounds": int},
        "Post": {"offset": float},
        "Tie": {"offset": float},  # of a reader to an author
        "Engagement": {"strength": float},
        "Prior": {"mean": float, "reader": float, "author": float, "post": float, "tie": float},
    },
    edges=[
        ("Post", "by", "User"),
        ("Tie", "of", "User"),
        ("Tie", "to", "User"),
        ("Engagement", "in", "Tie"),
        ("Engagement", "with", "Post"),
        HELD_OUT,
    ],
)
rule = functools.partial(Rule, TYPES, tolerance=TOLERANCE, most=MOST_ROUNDS)

new_post = rule("""
    rule newPost(author: User)
        create post:Post(offset=0.0) -by-> author
""")

new_engagement = rule("""
    rule newEngagement(reader: User, post: Post, strength: float)
        match post -by-> author
        ensure reader <-of- tie -to-> author
        create tie <-in- e(strength=strength) -with-> post
        set author.upd = true
""")

# Training always starts from zero, so its result does not depend on the order of updates.
restart = rule("""
    rule restart
        forall author:User where author.upd
            set author.offset = 0.0
            set author.rounds = 0
            forall post -by-> author
                set post.offset = 0.0
            forall tie -to-> author
                set tie.offset = 0.0
""")

# Each of the next two solves for an author's offset together with those of its posts, or of its
# ties. One after the other, a large author would trade with them for thousands of sweeps.
fit_posts = rule("""
    rule fitPosts
        match prior:Prior
        forall author:User where author.upd
            forall post -by-> author
                forall> post <-with- e -in-> tie -of-> reader
                let rest = sum(e.strength) - sum(reader.base) - sum(tie.offset)
                let share = 1 / (count(e) + prior.post)
                let level = sum(share * rest) / (sum(share * count(e)) + prior.author / prior.post)
                set post.offset = share * (rest - count(e) * level)
            set author.offset = level
""")

fit_ties = rule("""
    rule fitTies
        match prior:Prior
        forall author:User where author.upd
            forall reader <-of- tie -to-> author
                forall> tie <-in- e -with-> post
                let rest = sum(e.strength) - count(e) * reader.base - sum(post.offset)
                let share = 1 / (count(e) + prior.tie)
                let level = sum(share * rest) / (sum(share * count(e)) + prior.author / prior.tie)
                let offset = share * (rest - count(e) * level)
                set tie.offset = offset
            set author.offset = level
            set author.moved = max(abs(offset - tie.offset)) + abs(level - author.offset)
""")

fit_readers = rule("""
    rule fitReaders
        match prior:Prior
        forall reader:User
            forall reader <-of- tie -to-> author
                forall tie <-in- e -with-> post
                let shared = count(e) * (author.offset + tie.offset)
                let rest = sum(e.strength) - sum(post.offset) - shared
            let weight = sum(count(e)) + prior.reader
            set reader.base = (sum(rest) + prior.reader * prior.mean) / weight
""")

unsettled = rule("""
    rule unsettled
        match author:User where author.upd
""")

# Each author stops on its own, so training one gives it the same offsets as training all.
settle = rule("""
    rule settle
        forall author:User where author.upd
            set author.rounds += 1
            set author.upd = author.moved > tolerance and author.rounds + 1 < most
""")

predict = rule("""
    rule predict(reader: User, post: Post, out score)
        match post -by-> author
        forall reader <-of- tie -to-> author
        let score = reader.base + author.offset + post.offset + sum(tie.offset)
""")

engaged = Pattern(TYPES, "match reader:User <-of- tie <-in- e -with-> post")

training = sequence(restart, alap(unsettled, repeat(SWEEPS_A_ROUND, fit_posts, fit_ties), settle))


class Offsets(Model):
    """The default model: a ridge regression on readers, authors, posts and ties."""

    rules = Rules(TYPES, new_post, new_engagement, training, predict, engaged)

    def start(self, mean: float) -> None:
        self.graph.add("Prior", mean=mean, **asdict(Shrinkage()))

    def add_users(self, count: int) -> None:
        self.graph.add("User", count, base=self.graph.get("Prior", "mean"), offset=0.0, upd=False)

    def fit_prior(self) -> None:
        """Fits the readers' bases, in turns with all the offsets."""
        super().fit_prior()
        self.graph.set("User", "base", self.graph.get("Prior", "mean"))
        sequence(restart, repeat(PRIOR_SWEEPS, fit_readers, fit_posts, fit_ties))(self.graph)

    @property
    def shrinkage(self) -> Shrinkage:
        return Shrinkage(*(float(self.graph.get("Prior", name)) for name in KINDS))

    @shrinkage.setter
    def shrinkage(self, shrinkage: Shrinkage) -> None:
        for name, value in asdict(shrinkage).items():
            self.graph.set("Prior", name, value)

    def choose_shrinkage(self, error: Callable[[], float]) -> Shrinkage:
        """Doubles or halves one shrinkage at a time, for as long as that lowers `error`."""

        @functools.cache
        def score(shrinkage: Shrinkage) -> float:
            self.shrinkage = shrinkage
            self.fit_prior()
            return error()

        best, before = Shrinkage(), None
        while best != before:
            before = best
            for name, factor in itertools.product(KINDS, (2, 0.5)):
                while score(trial := best.scaled(name, factor)) < score(best) * (1 - LEAST_GAIN):
                    best = trial
        return best
