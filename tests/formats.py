"""Files as earlier formats had them, spelt out so that they do not follow today's code."""

import torch

LAYOUT = {
    "schema": {
        "node_types": ("author", "paper"),
        "relations": (("author", "writes", "paper"), ("paper", "rev_writes", "author")),
        "paths": (),
    },
    "table_rows": {"author": 5},
    "projected_widths": {},
    "input_width": 6,
    "target": "paper",
    "classes": 3,
    "appended": None,
}
MODEL = {
    "name": "rgsn",
    "family": "relational",
    "depth": 1,
    "input_width": 6,
    "width": 5,
    "activation": "relu",
    "dropout": 0.0,
    "input_dropout": 0.0,
    "head": True,
    "metapaths": [],
    "within": "sim_attn",
    "across": "sim",
    "own": "separate",
    "unit": "none",
    "input_norm": True,
    "heads": 8,
    "attention_dropout": 0.0,
    "batch_norm": False,
    "hops": 1,
}
TRICKS = {
    "norm": True,
    "ft": False,
    "flag": False,
    "ft_dropout": 0.0,
    "flag_passes": 3,
    "flag_step": 0.0001,
}
SHAPES = {
    "inputs.table_list.0": (5, 6),
    "inputs.norm.weight": (6,),
    "inputs.norm.bias": (6,),
    "layers.0.transforms.0.weight": (5, 6),
    "layers.0.transforms.1.weight": (5, 6),
    "layers.0.within.0.u": (1, 6),
    "layers.0.within.0.v": (1, 6),
    "layers.0.within.1.u": (1, 6),
    "layers.0.within.1.v": (1, 6),
    "layers.0.updates.0.scale": (),
    "layers.0.updates.0.own.weight": (5, 6),
    "layers.0.updates.0.own.bias": (5,),
    "layers.0.updates.0.norm.weight": (5,),
    "layers.0.updates.0.norm.bias": (5,),
    "layers.0.updates.1.scale": (),
    "layers.0.updates.1.own.weight": (5, 6),
    "layers.0.updates.1.own.bias": (5,),
    "layers.0.updates.1.norm.weight": (5,),
    "layers.0.updates.1.norm.bias": (5,),
    "head.weight": (3, 5),
    "head.bias": (3,),
}


def write_checkpoint_1(path):
    state = {name: torch.randn(shape) for name, shape in SHAPES.items()}
    parts = {"layout": LAYOUT, "model": MODEL, "tricks": TRICKS, "state": state}
    torch.save({"format": 1, **parts, "weights": [{"paper": torch.rand(1)}]}, path)
    return path
