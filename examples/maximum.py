"""An aggregator from outside the package: model.within=examples/maximum.py:Maximum"""

from torch import Tensor

from rgsn.nn import Reduction


class Maximum(Reduction):
    def reduce(self, messages: Tensor, targets: Tensor, count: int) -> Tensor:
        zeros = messages.new_zeros(count, messages.shape[1])
        index = targets[:, None].expand_as(messages)
        return zeros.scatter_reduce(0, index, messages, "amax", include_self=False)
