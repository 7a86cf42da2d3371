import copy

import pytest
import torch
from torch.testing import assert_close

from rgsn.settings import OptimizerSettings
from rgsn.train.adam import Adam

STEPS = 50


@pytest.mark.parametrize(("decoupled", "one_cycle"), [(True, False), (False, False), (True, True)])
def test_it_follows_torch_s_optimiser_and_takes_over_its_state(decoupled, one_cycle, device):
    settings = OptimizerSettings(0.01, 1e-6, 0.1, decoupled, one_cycle=one_cycle)
    theirs = [torch.randn(4, 3, device=device, requires_grad=True) for _ in range(4)]
    groups = [{"params": theirs[:3]}, {"params": theirs[3:], "weight_decay": 0.0}]
    optimizer = torch.optim.Adam(
        groups, 0.01, eps=1e-6, weight_decay=0.1, decoupled_weight_decay=decoupled
    )
    shape = {"anneal_strategy": "linear", "cycle_momentum": False, "final_div_factor": 10}
    schedule = one_cycle and torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.01, STEPS + 1, pct_start=0.05, **shape
    )
    for step in range(STEPS):
        if step in (0, 20):
            ours = copy.deepcopy(theirs)
            adam = Adam(ours[:3], ours[3:], settings, STEPS)
            adam.load_state_dict(
                {"adam": optimizer.state_dict(), "schedule": schedule and schedule.state_dict()}
            )
        for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
            a.grad = b.grad = (
                None if index == 0 or (index == 1 and step % 2) else torch.randn_like(a)
            )
        for part in filter(None, [adam, optimizer, schedule]):
            part.step()
        assert_close(ours, theirs)
