"""The layer as the paper's equations read, one node at a time, with nothing simplified away."""

import torch
import torch.nn.functional as F


def n(x):
    return F.normalize(x, dim=-1)


def layer_by_the_book(layer, graph, x, attention, similarity, norm):
    schema, out = layer.schema, {}
    for index, name in enumerate(schema.node_types):
        count, update = graph.num_nodes(name), layer.updates[index]
        messages = torch.zeros(len(schema.relations), count, layer.out_width, dtype=x[name].dtype)
        for r, relation in enumerate(schema.relations):
            sources, targets = graph.edges(etype=relation)
            for target in targets.unique() if relation[2] == name else []:
                h = x[relation[0]][sources[targets == target]]
                scores = h.new_zeros(len(h))
                if attention:
                    within = layer.within[schema.node_types.index(relation[0])]
                    row = schema.out_of(relation[0]).index(relation)
                    scores = n(h) @ within.u[row] + n(h.sum(0)) @ within.v[row]
                message = scores.softmax(0) @ (h @ layer.transforms[r].weight.T)
                messages[r, target] = n(message) if attention or norm else message
        beta = messages.new_ones(len(messages))
        if similarity:
            p = messages.mean(1)
            q = p.mean(0)
            beta = ((p / (p.norm(dim=1, keepdim=True) + 1e-5)) @ (q / (q.norm() + 1e-5))).softmax(0)
        g, z = torch.einsum("r,rtd->td", beta, messages), update.own(x[name])
        out[name] = (
            update.norm(z + update.scale * z.norm(dim=1, keepdim=True) * n(g)) if norm else z + g
        )
    return out


def instances_of(graph, path):
    """Every walk along a meta-path, far end first."""
    walks = [(node,) for node in range(graph.num_nodes(path[0][0]))]
    for step in path:
        edges = torch.stack(graph.edges(etype=step)).T.tolist()
        walks = [
            (*walk, target) for walk in walks for source, target in edges if source == walk[-1]
        ]
    return walks
