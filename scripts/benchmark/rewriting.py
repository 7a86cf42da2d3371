"""The rewriting engine on generated engagements, beside the same work by hand in pandas."""

import functools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from rgsn.grenn import Recommender, Shrinkage, literal, paper
from rgsn.rewrite import repeat
from scripts.benchmark.harness import OURS, Entry, Suite, Timings, median_seconds, seconds
from scripts.benchmark.peers import by_hand

CYCLES, UPDATES = 10, 21
SHAPES = {"even": 0.0, "long-tail": 0.8}  # the exponent of readers' and authors' popularity
SIZES = ((1_000_000, "even"), (50_000, "long-tail"))
POSTS_EACH = 20
PAIRS, GROUP_SUMS = "pandas, pairs", "pandas, group sums"


def generate(count: int, shape: str) -> pd.DataFrame:
    """Generates engagements. A million have 40,000 readers, 5,000 authors and 100,000 posts."""
    random = np.random.default_rng(0)
    readers, authors, ties = count // 25, count // 200, count // 5

    def drawn(options: int) -> np.ndarray:
        weights = (np.arange(options) + 10.0) ** -SHAPES[shape]
        return random.choice(options, ties, p=weights / weights.sum())

    tie = random.integers(ties, size=count)
    user, author = authors + drawn(readers)[tie], drawn(authors)[tie]
    post = author * POSTS_EACH + random.integers(POSTS_EACH, size=count)
    liking = sum(
        random.normal(size=ids.max() + 1)[ids] for ids in (user, post, tie, np.arange(count))
    )
    strength = np.array([0.2, 0.4, 0.8])[np.digitize(liking, [-1, 1])]
    return pd.DataFrame({"user": user, "post": post, "author": author, "strength": strength})


def entries(device: torch.device) -> Iterator[Entry]:
    for count, shape in SIZES:
        about = f"{count:,} {shape}"
        for measure, systems in (
            (time_cycles, [OURS, PAIRS, GROUP_SUMS]),
            (time_fits, [OURS, GROUP_SUMS]),
        ):
            for system in systems:
                yield Entry(about, system, functools.partial(measure, about, count, shape, system))


def time_cycles(about: str, count: int, shape: str, system: str, device: torch.device) -> Timings:
    """Times the set-up and the cycles of the paper's training rules."""
    data, made = generate(count, shape), list[Any]()

    def engine() -> tuple[Callable[[], object], Callable[[], Any]]:
        model = literal.Literal()
        model.start(0.5)
        model.add_users(data.user.max() + 1)
        model.add_posts(np.arange(data.post.max() + 1) // POSTS_EACH)
        model.add_engagements(*(data[name].to_numpy() for name in ("user", "post", "strength")))
        step = repeat(1, literal.go_on, paper.error, paper.delta)
        return lambda: step(model.graph), lambda: model.graph.get("Post", "weight")

    def written_out() -> tuple[Callable[[], object], Callable[[], Any]]:
        peer = by_hand.Pairs(data) if system == PAIRS else by_hand.GroupSums(data)
        return peer.cycle, lambda: peer.weight

    setup = seconds(lambda: made.extend((engine if system == OURS else written_out)()))
    cycle, weights = made
    first, *times = (seconds(cycle) for _ in range(1 + CYCLES))
    check = {"check": float(np.linalg.norm(weights()))}
    return {
        f"set-up and first cycle, {about}": {"seconds": setup + first},
        f"a further cycle, {about}": {"seconds": statistics.median(times)} | check,
    }


def time_fits(about: str, count: int, shape: str, system: str, device: torch.device) -> Timings:
    """Times refitting the recommender, and adding one engagement to it."""
    data, made = generate(count, shape), list[Any]()
    # Posts are drawn as engagements are, so a popular author comes up as often as in life.
    posts, users = (
        data[name].sample(UPDATES, random_state=s) for s, name in enumerate(["post", "user"])
    )
    rows = [
        pd.DataFrame({"user": [user], "post": [post], "strength": [0.8]})
        for post, user in zip(posts, users, strict=True)
    ]
    if system == OURS:
        model = Recommender.fit(data, shrinkage=Shrinkage())
        refit, fitted = median_seconds(model.refit), model.predict(data).score
        added = [seconds(functools.partial(model.add, row)) for row in rows]
    else:
        refit = median_seconds(lambda: made.append(by_hand.fit_offsets(data, Shrinkage())[1]))
        peer, fitted = by_hand.Updates(data, Shrinkage()), made[0].clip(0.2, 0.8)
        added = [seconds(functools.partial(peer.add, row)) for row in rows]
    return {
        f"add one engagement, {about}": {"seconds": statistics.median(added)},
        f"refit the offsets, {about}": {"seconds": refit, "check": float(np.linalg.norm(fitted))},
    }


REWRITING = Suite("Graph rewriting, by the number of engagements", entries)
