"""Boosted trees for a task, by LightGBM. Their outputs are on the network's scale."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rgsn.ensemble.columns import Columns
from rgsn.ensemble.forest import Forest
from rgsn.lazy import import_without
from rgsn.tasks import Classification, MultiLabel, Regression, Task

# A round grows a tree for each output, so with many of them trees do not earn their time.
MOST_OUTPUTS, MOST_TREE_ROWS = 50, 2 * 10**6  # the latter is outputs times training rows
MOST_ROUNDS, PATIENCE = 1000, 30
REPEATS, FEW_ROWS = 2, 50_000  # one output on so few rows is the mean of so many models
MANY_ANSWERS = 10**6  # rows times trees; for fewer, LightGBM is done before Numba has started


def suits_trees(task: Task) -> bool:
    """Whether trees can be grown for this task in a time like the network's."""
    rows = len(task.splits["train"]) * task.outputs
    few = task.outputs <= 2 or (task.outputs <= MOST_OUTPUTS and rows <= MOST_TREE_ROWS)
    return few and isinstance(task, Classification | MultiLabel | Regression)


def grow_trees(
    task: Task, columns: Columns, seed: int, changes: dict[str, Any] | None = None
) -> list[str]:
    """LightGBM's models as text, stopped at their lowest validation loss. `changes` are options."""
    lightgbm = _lightgbm()
    train, valid = task.splits["train"], task.splits["valid"]
    if len(train) > MOST_TREE_ROWS:
        train = train[np.random.default_rng(seed).permutation(len(train))[:MOST_TREE_ROWS]]
    many = task.outputs > 2
    options: dict[str, Any] = {
        "learning_rate": 0.15 if many else 0.06,
        "num_leaves": int(np.clip(len(train) ** 0.5 / (6 if many else 3), 4, 127)),
        "min_data_in_leaf": int(np.clip(len(train) // 50, 2, 20)),
        "max_bin": 31 if many else 127,
        "feature_fraction": min(max(0.3, 12 / columns.values.shape[1]), 1),
        "bagging_fraction": 0.8,
        "bagging_freq": 1,
        "lambda_l2": 3 if many else 10,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": torch.get_num_threads(),
        "verbosity": -1,
    }
    if columns.redundant:  # among so many near copies, the best threshold is mostly luck
        options |= {"extra_trees": True, "learning_rate": 0.15 if many else 0.08, "max_bin": 63}
        options["num_leaves"] = int(np.clip(len(train) ** 0.5 / 10, 6, 127))
        options["min_data_in_leaf"] = int(np.clip(len(train) // 30, 2, 40))
    options |= changes or {}
    objectives = _objectives(task) * (1 if many or len(train) > FEW_ROWS else REPEATS)
    # Threads gain far more on a model each than on the parts of one small tree.
    workers = min(options["num_threads"], len(objectives))
    about = {"categorical_feature": columns.categorical, "params": options}
    x, held = (columns.values.numpy().take(nodes.numpy(), 0) for nodes in (train, valid))
    rows = lightgbm.Dataset(x, **about).construct()  # binned once, for all the models
    binned = rows, lightgbm.Dataset(held, reference=rows, **about).construct()
    del x, held
    options["num_threads"] //= workers  # one value for every call, as LightGBM keeps it globally

    def grow(index: int) -> str:
        (objective, y), own = objectives[index], binned
        if workers > 1:  # a copy, to hold this model's labels
            own = tuple(part.subset(range(part.num_data()), options).construct() for part in binned)
        for part, nodes in zip(own, (train, valid), strict=True):
            part.set_label(y[nodes])
        stop = lightgbm.early_stopping(PATIENCE // (2 if many else 1), verbose=False)
        chosen = options | objective | (changes or {}) | {"bagging_seed": (seed + index) % 2**31}
        chosen["feature_fraction_seed"] = chosen["extra_seed"] = chosen["bagging_seed"]
        booster = lightgbm.train(chosen, own[0], MOST_ROUNDS, own[1:], callbacks=[stop])
        return booster.model_to_string()

    with ThreadPoolExecutor(workers) as pool:
        return list((pool.map if workers > 1 else map)(grow, range(len(objectives))))


def tree_outputs(models: list[str], task: Task, rows: Tensor) -> Tensor:
    """What `grow_trees`' models give for these rows of the columns."""
    if not len(rows):
        return torch.zeros(0, task.outputs)
    found = np.column_stack([_raw_scores(model, rows.numpy()) for model in models])
    outputs = torch.from_numpy(found).float()
    if isinstance(task, Classification) and task.outputs == 2:  # the log-odds between the two
        return outputs.mean(1, keepdim=True) * torch.tensor([-0.5, 0.5])
    return outputs.unflatten(1, (-1, task.outputs)).mean(1)


def _raw_scores(model: str, rows: NDArray) -> NDArray:
    if len(rows) * model.count("\nTree=") >= MANY_ANSWERS:
        return Forest.parse(model).predict(rows)
    booster = _lightgbm().Booster(model_str=model)
    return booster.predict(rows, raw_score=True, num_threads=torch.get_num_threads())


def _lightgbm() -> Any:
    """LightGBM without its wrappers for scikit-learn, whose import takes half a second."""
    return import_without("lightgbm", "sklearn")


def _objectives(task: Task) -> list[tuple[dict[str, Any], NDArray]]:
    """Each model's objective and labels."""
    if isinstance(task, Regression):
        huber = {"objective": "huber", "alpha": 0.15, "learning_rate": 0.12, "metric": "l1"}
        return [(huber, task.scaled(task.labels).numpy())]
    labels = task.labels.numpy()
    if isinstance(task, MultiLabel):
        return [({"objective": "binary"}, column == 1) for column in labels.T]
    if task.outputs <= 2:
        return [({"objective": "binary"}, labels)]
    return [({"objective": "multiclass", "num_class": task.outputs}, labels)]
