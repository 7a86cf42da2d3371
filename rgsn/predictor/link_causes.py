"""The paths behind one link: each meta-path's effect, and its strongest instances."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray

from rgsn.data.spans import spans_of
from rgsn.graph.edges import EdgeTable
from rgsn.links.embeddings import EmbeddingScorer
from rgsn.links.inputs import HOPS, Shortlister
from rgsn.links.products import normalized
from rgsn.links.ranker import PathScorer
from rgsn.links.snapshot import Snapshot
from rgsn.links.walks import Path, Steps, name_of
from rgsn.predictor.explanation import SHOWN, Explanation, ranked_frame
from rgsn.predictor.frames import ids_of
from rgsn.tasks import Task
from rgsn.tasks.links import LinkRanking, LinkValues

ScorerAt = Callable[[Snapshot], PathScorer | EmbeddingScorer]


@dataclass(frozen=True)
class LinkExplanation(Explanation):
    """What drove one link's score or value, which is `prediction`.

    `relations` has each meta-path, with the number of the source's neighbours that begin it, and
    the fall in the prediction without it. `neighbours` has the strongest path through each of
    those neighbours, with the part of that effect that its share of the walks gives it.
    """

    def __str__(self) -> str:
        paths = self.neighbours.head(SHOWN)[["name", "effect"]].rename(columns={"name": "path"})
        causes = self.relations.rename(columns={"relation": "cause"})
        tables = (
            t.to_string(index=False, float_format="{:.3f}".format)
            for t in (causes, paths)
            if len(t)
        )
        return "\n\n".join([self.title, *tables])


def explain_link(
    scorer_at: ScorerAt, snapshot: Snapshot, trained: Task, link: EdgeTable
) -> LinkExplanation:
    """Explains the one row of `link`. `trained` is the task of training."""
    steps, scorer = Steps(snapshot), scorer_at(snapshot)
    source, target, (start, relation, end) = (
        int(link.sources),
        int(link.targets),
        steps.link.relation,
    )
    paths = [(steps.link, steps.link.turned, steps.link), *steps.paths(start, end, HOPS)]
    found = {name_of(path): list(_instances(steps, path, source, target)) for path in paths}
    if isinstance(scorer, PathScorer):
        causes, outputs = _without_inputs(scorer, snapshot, link)
    else:
        begun = {
            name_of(p): p[0] for p in paths if found[name_of(p)] and p[0].relation in snapshot.read
        }
        fewer = (
            snapshot.without(step.relation, step.backwards, source, [n[1] for _, n in found[name]])
            for name, step in begun.items()
        )
        causes = list(begun)
        outputs = torch.cat(
            [scorer.outputs(link), *(scorer_at(s).outputs(link) for s in fewer)]
        ).cpu()
    scores = (
        trained.values(outputs) if isinstance(trained, LinkValues) else outputs[:, 0]
    ).tolist()
    relations, neighbours, by_name = [], [], {name_of(path): path for path in paths}
    for cause, score in zip(causes, scores[1:], strict=True):
        instances, effect = found.get(cause, []), scores[0] - score
        relations.append((cause, len(instances), effect, score))
        for share, nodes in instances[:SHOWN]:
            types = [start, *(step.end for step in by_name[cause])]
            names = [_name(snapshot, *node) for node in zip(types, nodes, strict=True)]
            neighbours.append((cause, types[1], names[1], " > ".join(names), effect * share))
    title = (
        f"{start} {_name(snapshot, start, source)} {relation} {end} {_name(snapshot, end, target)}"
    )
    by_cause = ranked_frame(relations, "relation", "neighbours", "effect", "without")
    by_path = ranked_frame(neighbours, "relation", "type", "id", "name", "effect")
    return LinkExplanation(title, None, scores[0], by_cause, by_path)


def _without_inputs(
    scorer: PathScorer, snapshot: Snapshot, link: EdgeTable
) -> tuple[list[str], torch.Tensor]:
    """The causes, and the outputs: first as they are, then with each cause's inputs replaced.

    A path's scores become those of no path. Other inputs become those of a typical pair.
    """
    stage, causes = scorer.stage, np.array(scorer.stage.causes)
    if isinstance(stage, Shortlister):
        queries = cast(LinkRanking, snapshot.task).queries(snapshot.episode, link.sources.numpy())
        lists, inputs = stage(queries, also=int(link.targets))
        row, neutral = (
            inputs[lists == int(link.targets)][0],
            stage.without_paths(inputs[lists >= 0].mean(0)),
        )
    else:
        known = snapshot.read[snapshot.task.relation]
        some = torch.arange(0, len(known.sources), len(known.sources) // 1000 + 1)
        row, others = stage(link)[0], known.select(some)
        neutral = stage(others._replace(targets=others.targets.flip(0))).mean(0)
    names = list(dict.fromkeys(stage.causes))
    outputs = scorer.on_inputs(
        np.stack([row, *(np.where(causes == name, neutral, row) for name in names)])
    )
    return names, outputs.diff(dim=1) if isinstance(stage, Shortlister) else outputs


def _instances(
    steps: Steps, path: Path, source: int, target: int
) -> Iterator[tuple[float, list[int]]]:
    """For each first step that leads to the target: its share of the walks, and its likeliest."""
    matrices = [normalized(steps.matrix(step)) for step in path]
    chances = [np.eye(1, matrices[-1].shape[1], target)[0]]  # of reaching it, from each node
    for matrix in reversed(matrices[1:]):
        chances.insert(0, matrix @ chances[0])

    def onward(index: int, node: int) -> tuple[NDArray, NDArray]:
        row = slice(*matrices[index].indptr[node : node + 2])
        nodes = matrices[index].indices[row]
        return nodes, matrices[index].data[row] * chances[index][nodes]

    firsts, weights = onward(0, source)
    for rank, place in enumerate(np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]):
        nodes = [source, int(firsts[place])]
        for index in range(1, len(path) if rank < SHOWN else 0):
            options, odds = onward(index, nodes[-1])
            nodes.append(int(options[odds.argmax()]))
        yield float(weights[place] / weights.sum()), nodes


def _name(snapshot: Snapshot, node_type: str, node: int) -> str:
    """A node's name or id; for a feature, its column."""
    dataset = snapshot.whole
    if node_type not in dataset.counts:
        owner = node_type.removesuffix(" features")
        index = node % dataset.features[owner].shape[1]
        return next(
            (f"similar {s.column}" for s in spans_of(dataset, owner) if index < s.stop),
            "similar features",
        )
    names = (
        dataset.names[node_type].text()
        if node_type in dataset.names
        else ids_of(dataset, node_type)
    )
    return str(names[node])
