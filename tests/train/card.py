"""A GPU, imitated on a CPU. It registers itself with torch, so use it in a process of its own.

As with a GPU, an operation that mixes its tensors with the host's is an error. It has only the
kernels that a GPU has, and they refuse what Triton's would misread.
"""

import sys
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from rgsn.ops import backend, cpu

aten = torch.ops.aten
CROSSING = {aten._to_copy.default, aten.copy_.default}
INDEXING = {aten.index.Tensor, aten.index_put_.default, aten._index_put_impl_.default}
KERNELS = ("adamw", "sample_positions", "sddmm", "spmm", "spmm_backward")
CPU = torch.device("cpu")


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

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

    def __reduce_ex__(self, protocol):
        return self.values_.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copied = OnCard(self.values_.clone())
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copied, self.requires_grad) if is_parameter else copied

    def tolist(self):
        return self.values_.tolist()


def unwrap(value, tensors):
    """Returns `value` with the card's tensors replaced by their values. Lists all in `tensors`."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return value.values_ if isinstance(value, OnCard) else value
    return [unwrap(item, tensors) for item in value] if type(value) in (list, tuple) else value


class Card(TorchDispatchMode):
    """`most_rows` is the length of the longest floating-point matrix that has been on it.

    The option `device` chooses it, unless that is "cpu".
    """

    def __init__(self, patch):
        super().__init__()
        _setup_privateuseone_for_python_backend("card")
        self.device, self.most_rows = torch.device("card:0"), 0
        kernels = SimpleNamespace(**{name: self._checked(name) for name in KERNELS})
        kernels.empty = kernels.zeros = lambda like, *shape: like.new_zeros(shape)
        patch.setattr(backend, "kernels", lambda x: kernels if isinstance(x, OnCard) else cpu)
        memory = SimpleNamespace(total_memory=2**33)
        patch.setattr(torch.cuda, "get_device_properties", lambda _: memory)
        self._fill_gaps(patch)
        for name, module in list(sys.modules.items()):
            if name.startswith("rgsn.") and "choose_device" in vars(module):
                patch.setattr(module, "choose_device", lambda n: CPU if n == "cpu" else self.device)

    def _fill_gaps(self, patch):
        """Stands in for what torch does without asking a dispatch mode."""

        def empty(size, stride, dtype=None, **_):
            return OnCard(torch.empty_strided(size, stride, dtype=dtype, device=CPU))

        def copy(target, source, *_):
            unwrap(target, []).copy_(unwrap(source, []))
            return target

        self.library = torch.library.Library("aten", "IMPL")  # for `torch.tensor(…, device=…)`
        self.library.impl("empty_strided", empty, "PrivateUse1")
        self.library.impl("copy_", copy, "PrivateUse1")

        class Generator(torch.Generator):
            def __new__(cls, device=None):
                return super().__new__(cls)

        def dense(indices, values, size, **_):  # the card has no sparse tensors
            return values.new_zeros(size).index_put((indices[0],), values)

        patch.setattr(torch, "Generator", Generator)
        patch.setattr(torch, "sparse_coo_tensor", dense)
        patch.setattr(torch.optim, "SparseAdam", torch.optim.Adam)

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        tensors = []
        values = unwrap(arguments, tensors)
        named = {name: unwrap(value, tensors) for name, value in (options or {}).items()}
        here = [isinstance(tensor, OnCard) for tensor in tensors if tensor.dim()]
        if operation in INDEXING and isinstance(arguments[0], OnCard):  # takes the host's indices
            here = [isinstance(t, OnCard) for t in arguments[2:3] if t.dim()] + [True]
        assert operation in CROSSING or len(set(here)) < 2, f"{operation} mixes two devices"
        stays = any(isinstance(tensor, OnCard) for tensor in tensors)
        if named.get("device") is not None:
            stays = named["device"].type == "card"
            named["device"] = CPU if stays else named["device"]
        result = operation(*values, **named)
        if operation is aten.copy_.default:
            return arguments[0]
        if stays and operation._schema.is_mutable:
            return None if result is None else (options or {}).get("out", arguments[0])
        return self._wrap(result) if stays else result

    def _wrap(self, result):
        if not isinstance(result, torch.Tensor):
            return (
                type(result)(map(self._wrap, result)) if type(result) in (list, tuple) else result
            )
        if result.is_floating_point() and result.dim() == 2:
            self.most_rows = max(self.most_rows, len(result))
        return OnCard(result.resolve_conj())

    def _checked(self, name):
        kernel = getattr(cpu, name)

        def launch(*arguments):
            tensors = []
            values = unwrap(arguments, tensors)
            assert all(isinstance(t, OnCard) for t in tensors), f"{name} got a tensor of the host"
            assert all(t.is_contiguous() for t in tensors), f"{name} got a strided tensor"
            with torch._C._DisableTorchDispatch():
                kernel(*values)

        return launch
