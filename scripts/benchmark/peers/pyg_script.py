"""A whole training script in stock PyG: python pyg_script.py GRAPH.pt EPOCHS

R-GCN in R-GSN's shape on IMDB, validated after each epoch and saved at its best.
"""

import sys

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import HeteroConv, SAGEConv

DEPTH, INPUT_WIDTH, WIDTH = 4, 128, 64


def main(path: str, epochs: int) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    features, edges, target, labels, splits = torch.load(path, map_location=device)
    inputs = nn.ModuleDict(
        {name: nn.Linear(x.shape[1], INPUT_WIDTH) for name, x in features.items()}
    )
    layers = nn.ModuleList(
        HeteroConv({relation: SAGEConv(width, WIDTH) for relation in edges})
        for width in [INPUT_WIDTH] + [WIDTH] * (DEPTH - 1)
    )
    head = nn.Linear(WIDTH, int(labels.max()) + 1)
    model = nn.ModuleList([inputs, layers, head]).to(device)
    optimizer, best = torch.optim.AdamW(model.parameters(), 0.004, fused=True), -1.0

    def logits(training: bool) -> Tensor:
        x = {name: inputs[name](rows) for name, rows in features.items()}
        for layer in layers:
            x = {name: F.dropout(h.relu(), 0.5, training) for name, h in layer(x, edges).items()}
        return head(x[target])

    for _ in range(epochs):
        optimizer.zero_grad()
        F.cross_entropy(logits(True)[splits["train"]], labels[splits["train"]]).backward()
        optimizer.step()
        with torch.no_grad():
            hits = logits(False).argmax(1) == labels
        if (valid := float(hits[splits["valid"]].float().mean())) > best:
            best, test = valid, float(hits[splits["test"]].float().mean())
            torch.save(model.state_dict(), "best.pt")
    print(f"valid {best:.2%}  test {test:.2%}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
