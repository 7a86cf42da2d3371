"""The causes that are named on a timed graph."""

import rgsn
from tests.temporal.databases import describe, shop
from tests.temporal.test_rule import settings_of


def test_a_nodes_own_category_is_one_cause_and_names_no_other_category():
    dataset = rgsn.from_tables(describe(shop(0), "count"))
    trained = rgsn.Predictor.fit(dataset, settings_of("rgsn-plus", dataset))
    causes = trained.explain("c0").relations["relation"]
    own = {cause for cause in causes if cause.startswith("customer: ")}
    assert {"customer: kind", "customer: income"} <= own
    assert not [cause for cause in own if "=" in cause or "blank" in cause]
