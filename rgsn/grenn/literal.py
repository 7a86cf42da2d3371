"""The paper's `error` and `delta` as a recommender.

The paper stops on the total error of all flagged authors, which makes each one's weights depend on
who else is flagged. Here each starts from zero and runs a fixed number of cycles.
"""

from functools import partial

from rgsn.grenn import paper
from rgsn.grenn.model import HELD_OUT, Model, Rules
from rgsn.rewrite import Pattern, Rule, TypeGraph, repeat, sequence

CYCLES = 300  # at the weakest strength, a lone weight is then within 1e-5 of its limit

TYPES = TypeGraph(paper.TYPES.nodes | {"Prior": {"mean": float}}, [*paper.TYPES.edges, HELD_OUT])
rule = partial(Rule, TYPES)

# Unlike the paper's, it lets authors engage with their own posts. `error` passes those over.
new_engagement = rule("""
    rule newEngagement(reader: User, post: Post, strength: float)
        match post -by-> author
        create reader <-of- e(obs=true, count=1, strength=strength, error=0.0) -with-> post
        set author.upd = true
""")

restart = rule("""
    rule restart
        forall post -by-> author where author.upd
            set post.weight = 0.0
""")

go_on = rule("""
    rule goOn
        match total:Error
        set total.delta = 1.0
""")

settle = rule("""
    rule settle
        forall author:User where author.upd
            set author.upd = false
""")

# The paper's estimate; for an author who is new to the reader it has none, and a mean stands in.
predict = rule("""
    rule predict(reader: User, post: Post, out score)
        match post -by-> author, prior:Prior
        forall reader <-of- e -with-> p -by-> author
        forall reader <-of- other
        let usual = mean(other.strength) if count(other) > 0 else prior.mean
        let score = mean(p.weight * e.strength) if count(e) > 0 else usual
""")

engaged = Pattern(TYPES, "match reader:User <-of- e -with-> post")

training = sequence(restart, repeat(CYCLES, go_on, paper.error, paper.delta), settle)


class Literal(Model):
    """The paper's model: a weight for each post."""

    rules = Rules(TYPES, paper.new_post, new_engagement, training, predict, engaged)

    def start(self, mean: float) -> None:
        self.graph.add("Error", error=1.0, delta=1.0)
        self.graph.add("Prior", mean=mean)

    def add_users(self, count: int) -> None:
        self.graph.add("User", count, upd=False)
