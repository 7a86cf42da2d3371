"""The abbreviations that the page spells out, under each table that uses them."""

import re

from rgsn.report.page import Page

TERMS = {
    "R-GCN": "relational graph convolutional network: the paper's baseline",
    "R-GSN": "relation-based graph similar network: the paper's model",
    "GSN": "R-GSN for a graph with one relation",
    "M-GSN": "R-GSN with meta-paths as its relations; it weighs a meta-path's instances alike "
    "(Mean) or by similarity (Sim)",
    "MLP": "multi-layer perceptron, which ignores the edges",
    "GCN": "graph convolutional network",
    "SGC": "simplified graph convolution",
    "GAT": "graph attention network",
    "SIGN": "scalable inception graph neural network",
    "HAN": "heterogeneous graph attention network",
    "HGT": "heterogeneous graph transformer",
    "MAGNN": "meta-path aggregated graph neural network",
    "(N)": "with L2 normalisation: each layer's output is scaled to length 1",
    "SIM-ATTN": "similarity attention: learned weights for the neighbours within one relation",
    "SIM": "similarity aggregation: a relation weighs more if its messages resemble the others'",
    "Norm": "normalisation of the inputs, the messages and each layer's output",
    "FT": "feature training: a node without features starts as its neighbours' mean and is then "
    "trained; it also turns on input dropout",
    "FLAG": "free large-scale adversarial augmentation on graphs: training on inputs that are "
    "shifted a little to raise the loss",
    "SVM": "support vector machine",
    "MAE": "mean absolute error, in the units of the predicted number",
    "RMSE": "root mean squared error",
    "ROC-AUC": "area under the ROC curve: the chance that a positive is ranked above a negative",
    "NDCG": "normalised discounted cumulative gain: how near the top the true links are ranked",
    "MRR": "mean reciprocal rank of the first true link",
    "MAP": "mean average precision",
    "Params": "the number of learned values",
}


def used_by(page: Page) -> dict[str, str]:
    """The terms that occur on `page`, also in the spelling of an option: `rgsn`, `sim_attn`."""
    parts = [page.title, page.caption, *page.notes]
    for grid in page.grids:
        parts += [cell for row in [names for _, names in grid.columns] + grid.rows for cell in row]
    text = " ".join(parts)

    def occurs(term: str) -> bool:
        options = [term.lower().replace("-", joint) for joint in ("", "_")]
        spellings = "|".join(map(re.escape, [term, *options]))
        return bool(re.search(rf"(?<![\w-])({spellings})(?![\w-])", text.replace("(", " (")))

    return {term: meaning for term, meaning in TERMS.items() if occurs(term)}
