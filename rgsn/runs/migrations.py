"""Checkpoints that earlier releases wrote, brought to the current format."""

from typing import Any

import torch

from rgsn.paths.features import ITSELF


def upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """The contents of a checkpoint of any released format, as the current format has them."""
    return _from_format_2(stored) if stored["format"] == 2 else stored


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    layout = dict(stored["layout"])
    del layout["multi_label"]
    layout["outputs"], layout["path_inputs"] = layout.pop("classes"), layout.pop("side_width")
    labelled = layout.pop("side_labels")
    layout["known_labels"] = labelled and (labelled, layout["outputs"])
    state = {
        key.replace("side.", "path_inputs.", 1) if key.startswith("side.") else key: value
        for key, value in stored["state"].items()
    }
    stored["settings"]["tricks"]["degrees"] = False
    if stored["settings"]["model"]["family"] == "fused":
        layout, state = _with_path_layer(layout, state)
    return stored | {"layout": layout, "state": state, "readout": {}}


def _with_path_layer(
    layout: dict[str, Any], state: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Format 2 has a node type and a relation for each of rgsn-plus's paths, the target first."""
    types, projected = layout["schema"]["node_types"], layout["projected_widths"]
    prefixes = {"head.": "head.", "path_inputs.": "path_inputs.", "inputs.norm.": "layers.0.norm."}
    prefixes |= {"layers.0.across.": "layers.0.across.", "layers.0.updates.0.": "layers.0.update."}
    for index, name in enumerate(projected):
        prefixes[f"inputs.projections.{index}."] = f"layers.0.projections.{types.index(name)}."
    moved = {
        new + key.removeprefix(old): value.T if "projections" in key and value.dim() > 1 else value
        for key, value in state.items()
        for old, new in prefixes.items()
        if key.startswith(old)
    }
    if "layers.0.transforms.0.weight" in state:
        matrices = [state[f"layers.0.transforms.{index}.weight"] for index in range(len(types))]
        moved["layers.0.weight"] = torch.stack(matrices, dim=1)
    return layout | {
        "schema": {"node_types": types[:1], "relations": ()},
        "projected_widths": {},
        "input_width": len(types) * projected.get(types[0], layout["input_width"]),
        "paths": (ITSELF, *types[1:]),
    }, moved
