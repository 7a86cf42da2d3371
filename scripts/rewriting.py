"""Times the rewriting engine on generated engagements, beside the same work in pandas.

    python -m scripts.rewriting cycle          # a training cycle of the paper's rules
    python -m scripts.rewriting update         # one new engagement, against a full refit
    python -m scripts.rewriting update --shape long-tail --engagements 100000

Each contender runs in a process of its own, and must come to the same numbers.
"""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from rgsn.grenn import Recommender, Shrinkage, literal, paper
from rgsn.rewrite import repeat
from rgsn.train import provenance
from scripts import rewriting_peers as peers
from scripts.timing import apart, peak_gb, publish, seconds

CPU = torch.device("cpu")
CYCLES, UPDATES = 10, 21
SHAPES = {"even": 0.0, "long-tail": 0.8}  # the exponent of readers' and authors' popularity
POSTS_EACH = 20


def generate(count: int, shape: str) -> pd.DataFrame:
    """For a million: 40,000 readers, 5,000 authors, 100,000 posts, 5 engagements to a tie."""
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


def time_cycles(system: str, count: int, shape: str) -> dict[str, Any]:
    data, made = generate(count, shape), list[Any]()

    def engine() -> tuple[Callable[[], object], Callable[[], Any]]:
        model = literal.Literal()
        model.start(0.5)
        model.add_users(data.user.max() + 1)
        model.add_posts(np.arange(data.post.max() + 1) // POSTS_EACH)
        model.add_engagements(*(data[name].to_numpy() for name in ("user", "post", "strength")))
        delta = paper.delta if "paper" in system else literal.delta
        step = repeat(1, literal.go_on, paper.error, delta)
        return lambda: step(model.graph), lambda: model.graph.get("Post", "weight")

    def by_hand() -> tuple[Callable[[], object], Callable[[], Any]]:
        peer = peers.Pairs(data) if "pairs" in system else peers.GroupSums(data)
        return peer.cycle, lambda: peer.weight

    setup = seconds(lambda: made.extend((engine if "rgsn" in system else by_hand)()), CPU)
    cycle, weights = made
    first, *times = (seconds(cycle, CPU) for _ in range(1 + CYCLES))
    return {
        "system": system,
        "start_s": setup + first,
        "cycle_s": statistics.median(times),
        "peak_gib": peak_gb(CPU) * 1e9 / 2**30,
        "check": float(np.linalg.norm(weights())),
    }


def time_updates(system: str, count: int, shape: str) -> dict[str, Any]:
    data, made = generate(count, shape), list[Any]()
    if "pandas" in system:
        fit = seconds(lambda: made.append(peers.fit_offsets(data, Shrinkage())), CPU)
        return {"system": system, "refit_s": fit, "check": np.linalg.norm(made[0].clip(0.2, 0.8))}
    rules = "literal" if "literal" in system else "offsets"
    options: Any = {"rules": rules, "shrinkage": Shrinkage() if rules == "offsets" else None}
    fit = seconds(lambda: made.append(Recommender.fit(data, **options)), CPU)
    (model,) = made
    check = {"check": np.linalg.norm(model.predict(data).score)} if rules == "offsets" else {}

    def add(post: int, user: int) -> float:
        row = pd.DataFrame({"user": [user], "post": [post], "strength": [0.8]})
        return seconds(lambda: model.add(row), CPU)

    # Posts are drawn as engagements are, so a popular author comes up as often as in life.
    posts, users = (
        data[name].sample(UPDATES, random_state=s) for s, name in enumerate(["post", "user"])
    )
    usual = statistics.median(map(add, posts, users))
    busiest = data.post[data.author == data.author.mode()[0]].iloc[0]
    worst = statistics.median(add(busiest, user) for user in users[:5])
    times = {"fit_s": fit, "add_s": usual, "busiest_s": worst, "refit_s": seconds(model.refit, CPU)}
    return {"system": system, **times, **check, "peak_gib": peak_gb(CPU) * 1e9 / 2**30}


def cycle_table(rows: list[dict[str, Any]]) -> list[list[str]]:
    header = [
        "System",
        "Set-up and first cycle (s)",
        "Each further cycle (ms)",
        "Peak memory (GiB)",
    ]
    return [header] + [
        [
            row["system"],
            f"{row['start_s']:.2f}",
            f"{row['cycle_s'] * 1e3:.1f}",
            f"{row['peak_gib']:.2f}",
        ]
        for row in rows
    ]


def update_table(rows: list[dict[str, Any]]) -> list[list[str]]:
    def against_refit(row: dict[str, Any], key: str) -> str:
        return f"{row[key] * 1e3:.1f} ({row['refit_s'] / row[key]:.0f}×)" if key in row else ""

    header = ["System", "Full refit (s)", "One engagement (ms)", "For the busiest author (ms)"]
    return [header] + [
        [
            row["system"],
            f"{row['refit_s']:.2f}",
            *(against_refit(row, k) for k in ("add_s", "busiest_s")),
        ]
        for row in rows
    ]


JOBS = {
    "cycle": (
        "A training cycle of the literal rules",
        time_cycles,
        [
            "rgsn, the paper's rules",
            "rgsn, with delta on two levels",
            "pandas, pairs",
            "pandas, group sums",
        ],
        cycle_table,
    ),
    "update": (
        "Absorbing one engagement",
        time_updates,
        ["rgsn, offsets", "pandas, offsets", "rgsn, literal"],
        update_table,
    ),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--engagements", type=int, default=1_000_000)
    parser.add_argument("--shape", choices=SHAPES, default="even")
    arguments = parser.parse_args(argv)
    title, measure, systems, table = JOBS[arguments.job]
    rows = [apart(measure, system, arguments.engagements, arguments.shape) for system in systems]
    checks = [row["check"] for row in rows if "check" in row]
    if not np.allclose(checks, checks[0], rtol=1e-6):
        raise SystemExit(f"The systems came to different numbers: {checks}.")
    publish(
        Path("results/grenn/speed") / f"{arguments.job}-{arguments.shape}",
        f"{title}, on {arguments.engagements:,} generated engagements ({arguments.shape})",
        table(rows),
        rows,
        provenance.describe(CPU),
    )


if __name__ == "__main__":
    main()
