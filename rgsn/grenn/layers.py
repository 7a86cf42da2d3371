"""R-GCN and R-GSN layers, stated as rules.

They follow the paper's equations edge by edge, and so hold a vector for each edge. They are for
reading, checking and varying a layer; `rgsn.nn` is for training one.
"""

from collections.abc import Mapping
from typing import Any

from dgl import DGLGraph
from torch import Tensor

from rgsn.errors import SettingError
from rgsn.graph import Relation
from rgsn.nn import Mean, RelationalLayer, Sim, SimAttention, Sum
from rgsn.rewrite import Graph, Rule, TypeGraph, quoted, sequence, vector

# One rule for each relation. A plain `forall` gives a node without neighbours a zero message.
MEAN = """
rule message_{index}
    forall t:{target}
        forall s:{source} -{name}-> t
        set t.m{index} = {scaled}(mean(W(s.h)))
"""
SIM_ATTN = """
rule message_{index}
    forall t:{target}
        forall s:{source} -{name}-> t
            let score = u_dot(unit(s.h)) + v_dot(unit(sum(s.h)))
        set t.m{index} = unit(sum(softmax(score) * W(s.h)))
"""
# SIM keeps each type's relation weights on one node, as the GReNN paper keeps its global error.
SIM = """
rule weigh_{index}
    match w:{weights}
    forall t:{target}
    {means}
    let q = ({total}) / {relations}
    {powers}
    {betas}
"""
UPDATE = """
rule update_{index}
    match w:{weights}
    forall t:{target}
        let z = S(t.h)
        let g = {combined}
        set t.out = {updated}
"""


class LayerRules:
    """States a layer as `rules`. They use its own parameters, so gradients reach it.

    Args:
        layer: a `RelationalLayer` that is made of the parts of R-GCN and R-GSN.
    """

    def __init__(self, layer: RelationalLayer) -> None:
        parts = {type(part) for part in (*layer.within, layer.across)}
        plain = not layer.tied and not any(update.unit for update in layer.updates)
        if not (plain and parts <= {Mean, SimAttention, Sum, Sim}):
            raise SettingError("Only the parts of R-GCN and R-GSN are stated as rules.")
        self.layer, schema = layer, layer.schema
        self._numbers = {relation: index for index, relation in enumerate(schema.relations)}
        self._weights = "Weights"
        while self._weights in schema.node_types:
            self._weights += "_"
        dtype = next(layer.parameters()).dtype
        row = vector(layer.out_width, dtype)
        nodes = {
            name: {"h": vector(layer.in_width, dtype), "out": row}
            | {f"m{index}": row for index in self._into(name)}
            for name in schema.node_types
        }
        beta = row._replace(shape=())
        nodes[self._weights] = {f"beta{index}": beta for index in self._numbers.values()}
        self.types = TypeGraph(nodes, schema.relations)
        self.rules = [self._message(relation) for relation in schema.relations]
        for index, name in enumerate(schema.node_types):
            if layer.across.weighted and self._into(name):
                self.rules.append(self._weigh(index, name))
            self.rules.append(self._update(index, name))

    def __call__(self, source: DGLGraph, x: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Returns `layer(source, x)`, for a whole graph and each node type's inputs."""
        graph = Graph(self.types)
        graph.add(self._weights)
        for name in self.layer.schema.node_types:
            graph.add(name, source.num_nodes(name), h=x[name])
        for relation in self.types.edges:
            graph.link(relation, *source.edges(etype=relation))
        sequence(*self.rules)(graph)
        return {name: graph.get(name, "out") for name in self.layer.schema.node_types}

    def _into(self, node_type: str) -> list[int]:
        return [self._numbers[relation] for relation in self.layer.schema.into(node_type)]

    def _message(self, relation: Relation) -> Rule:
        layer, index = self.layer, self._numbers[relation]
        within = layer.within[layer.schema.node_types.index(relation[0])]
        text, names = MEAN, dict[str, Any](W=layer.transforms[index])
        if isinstance(within, SimAttention):
            row = layer.schema.out_of(relation[0]).index(relation)
            text = SIM_ATTN
            names |= {"u_dot": lambda x: x @ within.u[row], "v_dot": lambda x: x @ within.v[row]}
        source, name, target = map(quoted, relation)
        scaled = "unit" if layer.unit_length else ""
        text = text.format(index=index, source=source, name=name, target=target, scaled=scaled)
        return Rule(self.types, text, **names)

    def _weigh(self, index: int, node_type: str) -> Rule:
        """The rule for SIM's weights. A relation into another type has a cosine of 0."""
        into, relations = self._into(node_type), len(self._numbers)
        total = " + ".join([*(f"e{r}" for r in into), str(relations - len(into))])
        cosine = "dot(p{0}, q) / (norm(p{0}) + 1e-5) / (norm(q) + 1e-5)"
        text = SIM.format(
            index=index,
            weights=self._weights,
            target=quoted(node_type),
            means="\n    ".join(f"let p{r} = mean(t.m{r})" for r in into),
            total=" + ".join(f"p{r}" for r in into),
            relations=relations,
            powers="\n    ".join(f"let e{r} = exp({cosine.format(r)})" for r in into),
            betas="\n    ".join(f"set w.beta{r} = e{r} / ({total})" for r in into),
        )
        return Rule(self.types, text)

    def _update(self, index: int, node_type: str) -> Rule:
        update: Any = self.layer.updates[index]
        term = "w.beta{0} * t.m{0}" if self.layer.across.weighted else "t.m{0}"
        names, updated = {"S": update.own}, "z + g"
        if update.norm is not None:
            names |= {"gamma": update.scale, "layer_norm": update.norm}
            updated = "layer_norm(z + gamma * norm(z) * unit(g))"
        text = UPDATE.format(
            index=index,
            weights=self._weights,
            target=quoted(node_type),
            combined=" + ".join(map(term.format, self._into(node_type))) or "0 * z",
            updated=updated,
        )
        return Rule(self.types, text, **names)
