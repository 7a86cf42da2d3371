"""HGT's sampler (Hu et al., 2020), which keeps the types balanced and the subgraph dense."""

import torch
from torch import Tensor

from rgsn import ops
from rgsn.graph import Batch, DeviceGraph, Relation
from rgsn.graph.schema import REVERSE
from rgsn.sampling.base import Request, Sampler, requests_for
from rgsn.sampling.subgraph import induced

ByType = dict[str, Tensor]


class BudgetSampler(Sampler):
    """Each node that joins shares a budget of 1 for each relation among up to `width` neighbours.

    A round adds up to `width` nodes of each type, drawn in proportion to their budget squared.
    Training seeds come from all target nodes, labelled or not.
    """

    def __init__(
        self,
        graph: DeviceGraph,
        target: str,
        depth: int,
        batch_size: int,
        steps: int,
        rounds: int,
        width: int,
    ) -> None:
        self.graph, self.target, self.depth = graph, target, depth
        self.batch_size, self.steps, self.rounds, self.width = batch_size, steps, rounds, width
        self.own_years = graph.whole.years or {}

    def epoch(self, generator: torch.Generator) -> list[Request]:
        count, device = self.graph.whole.sizes[self.target], self.graph.device
        orders = (torch.randperm(count, generator=generator) for _ in range(self.steps))
        return requests_for([o[: self.batch_size].int().to(device) for o in orders], generator)

    def sample(self, request: Request) -> Batch:
        sizes, device = self.graph.whole.sizes, self.graph.device
        generator = torch.Generator(device).manual_seed(int(request.key))
        # A node that has joined has a budget of minus infinity, which nothing can add to.
        budgets = {name: torch.zeros(size, device=device) for name, size in sizes.items()}
        years = {
            name: torch.zeros(size, dtype=torch.int64, device=device)
            for name, size in sizes.items()
        }
        seeds = request.seeds.long()
        if self.target in self.own_years:
            years[self.target][seeds] = self.own_years[self.target][seeds]
        self._join(self.target, seeds, budgets, years, request.key)
        for _ in range(self.rounds):
            for name, budget in budgets.items():
                ids = (budget > 0).nonzero()[:, 0]
                if len(ids) > self.width:
                    ids = ids[
                        torch.multinomial(budget[ids].square(), self.width, generator=generator)
                    ]
                self._join(name, ids, budgets, years, request.key)
        nodes = {name: (budget < 0).nonzero()[:, 0].int() for name, budget in budgets.items()}
        block = induced(self.graph.whole, nodes)
        block = block._replace(years={name: years[name][ids] for name, ids in nodes.items()})
        return self.graph.batch_on(block, nodes, self.target, self.depth)

    def _join(self, name: str, ids: Tensor, budgets: ByType, years: ByType, key: Tensor) -> None:
        budgets[name][ids] = -torch.inf
        relations = self.graph.schema.relations
        for index, relation in enumerate(relations):
            if relation[2] != name:
                continue
            edges, source = self.graph.whole.edges[relation], relation[0]
            (drawn,) = ops.draw_edges([edges], ids, key, self.width, (len(relations), index))
            seen, rows = drawn.edge_list()
            sources = seen.sources.long()
            budgets[source].index_add_(0, sources, 1 / drawn.degrees[rows])
            waiting = budgets[source][sources] > 0
            sources, targets = sources[waiting], ids[rows[waiting]]
            dates = self._edge_years(relation, sources, targets, years)
            years[source].scatter_reduce_(0, sources, dates, "amax")  # of several edges, the latest

    def _edge_years(
        self, relation: Relation, sources: Tensor, targets: Tensor, years: ByType
    ) -> Tensor:
        """The year of the edge's dated end (of a citation: the citing one), else of its target."""
        ends = [(relation[0], sources), (relation[2], targets)]
        for name, ids in reversed(ends) if relation[1].startswith(REVERSE) else ends:
            if name in self.own_years:
                return self.own_years[name][ids]
        return years[relation[2]][targets]
