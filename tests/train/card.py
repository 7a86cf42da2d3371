"""A second device, imitated on a CPU. It registers itself with torch, so use it in a process apart.

As with a GPU, an operation that mixes its tensors with the host's is an error.
"""

from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from rgsn.ops import backend, cpu

aten = torch.ops.aten
CROSSING = {aten._to_copy.default, aten.copy_.default, aten.index.Tensor}


class OnCard(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        self = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device="card:0")
        self.values_ = values
        return self

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise NotImplementedError  # `Card` comes first

    def __tensor_flatten__(self):
        return ["values_"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return OnCard(inner["values_"])


def plain(tree):
    return tree_map_only(OnCard, lambda tensor: tensor.values_, tree)


class Card(TorchDispatchMode):
    """`most_rows` is the length of the longest floating-point matrix that has been on it."""

    def __init__(self, patch):
        super().__init__()
        _setup_privateuseone_for_python_backend("card")
        self.device, self.most_rows = torch.device("card:0"), 0
        kernels = SimpleNamespace(**{name: _on_card(getattr(cpu, name)) for name in cpu.__all__})
        kernels.empty = kernels.zeros = lambda like, *shape: like.new_zeros(shape)
        patch.setattr(backend, "kernels", lambda x: kernels if isinstance(x, OnCard) else cpu)

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = dict(options or {})
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if torch.is_tensor(leaf)]
        here = [isinstance(tensor, OnCard) for tensor in tensors if tensor.dim()]
        crossing = operation in CROSSING and (operation is not aten.index.Tensor or here[0])
        assert crossing or len(set(here)) < 2, f"{operation} mixes two devices"
        stays = any(isinstance(tensor, OnCard) for tensor in tensors)
        if options.get("device") is not None:
            stays, options["device"] = options["device"].type == "card", torch.device("cpu")
        result = operation(*plain(arguments), **plain(options))
        if operation is aten.copy_.default:
            return arguments[0]
        if not stays:
            return result
        for leaf in tree_leaves(result):
            if torch.is_tensor(leaf) and leaf.is_floating_point() and leaf.dim() == 2:
                self.most_rows = max(self.most_rows, len(leaf))
        if operation._schema.is_mutable:
            return None if result is None else options.get("out", arguments[0])
        return tree_map_only(torch.Tensor, OnCard, result)


def _on_card(kernel):
    def launch(*arguments):
        assert all(isinstance(a, OnCard) for a in arguments if torch.is_tensor(a))
        with torch._C._DisableTorchDispatch():
            result = kernel(*plain(arguments))
        return tree_map_only(torch.Tensor, OnCard, result)

    return launch
