"""The GReNN paper's type graph, rules, control program and start graph, quirks included."""

from functools import partial

from rgsn.rewrite import Graph, Rule, TypeGraph, alap, program

THRESHOLD = 1e-4

TYPES = TypeGraph(
    nodes={
        "User": {"upd": bool},
        "Post": {"weight": float},
        "Engagement": {"obs": bool, "count": int, "strength": float, "error": float},
        "Error": {"error": float, "delta": float},
    },
    edges=[("Post", "by", "User"), ("Engagement", "of", "User"), ("Engagement", "with", "Post")],
)
rule = partial(Rule, TYPES, threshold=THRESHOLD)

new_user = rule("""
    rule newUser(out user)
        create user:User(upd=true)
""")

new_post = rule("""
    rule newPost(author: User, out post)
        create post(weight=0.0) -by-> author
""")

# The paper has one of these for each strength, and leaves the reader a free choice.
new_engagement = rule("""
    rule newEngagement(reader: User, post: Post, strength: float, error: float)
        match post -by-> author where reader != author
        create reader <-of- e(obs=true, count=1, strength=strength, error=error) -with-> post
        set author.upd = true
""")

# The total is of the errors as they were, so it lags a cycle behind.
error = rule("""
    rule error
        match total:Error where total.delta >= threshold
        forall reader <-of- o -with-> post -by-> author
            where o.obs and author.upd and reader != author
            forall> reader <-of- e -with-> p -by-> author where e.obs
            set o.error = o.strength - sum(p.weight * e.strength) / sum(e.count)
        let summed = sum(abs(o.error))
        set total.delta = abs(total.error - summed)
        set total.error = summed
""")

# An inferred engagement has no error, so it can be `e` but not `o`.
delta = rule("""
    rule delta
        forall post -by-> author where author.upd
            forall> post <-with- e -of-> reader <-of- o -with-> p -by-> author
            set post.weight += mean(e.strength) * mean(o.error)
""")

infer = rule("""
    rule infer
        match total:Error
        forall post -by-> author, reader:User where author.upd and reader != author
            forall> reader <-of- e -with-> p -by-> author where e.obs
            let estimate = sum(p.weight * e.strength) / sum(e.count)
            ensure reader <-of- new(obs=false, count=1, strength=estimate) -with-> post
            set author.upd = false
        set total.delta = 1.0
        set total.error = 0.0
""")

RULES = (new_user, new_post, new_engagement, error, delta, infer)
A, B, C = range(3)  # the start graph's users

training = alap(error, delta)


@program
def update(graph: Graph, reader: int = A) -> None:
    """The paper's update: a new user's new post, with which `reader` engages twice."""
    post = new_post(graph, new_user(graph))
    new_engagement(graph, reader, post, strength=0.2, error=0.2)
    new_engagement(graph, reader, post, strength=0.4, error=0.8)


def start_graph() -> Graph:
    """The paper's start graph: three users, three posts and six engagements."""
    graph = Graph(TYPES)
    graph.add("Error", error=1.0, delta=1.0)
    graph.add("User", 3, upd=True)
    p1, p2, p3 = new_post(graph, [A, A, C]).tolist()
    new_engagement(
        graph,
        reader=[B, B, B, B, A, A],
        post=[p1, p1, p2, p3, p3, p3],
        strength=[0.8, 0.4, 0.2, 0.8, 0.4, 0.2],
        error=[0.8, 0.8, 0.2, 0.8, 0.8, 0.2],
    )
    return graph
