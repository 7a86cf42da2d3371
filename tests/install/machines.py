"""Stand-ins for NVIDIA's driver, and for a torch that was built with CUDA."""

import torch

H100 = "NVIDIA H100 80GB HBM3", "9.0"
V100 = "Tesla V100-SXM2-16GB", "7.0"
A10 = "NVIDIA A10", "8.6"
RTX_5090 = "NVIDIA GeForce RTX 5090", "12.0"
GTX_1080 = "NVIDIA GeForce GTX 1080", "6.1"
ARCHITECTURES = {
    "12.6": ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"],
    "13.0": ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"],
}


class Machine:
    """At first it has no GPU, a compiler, Python's headers, Triton, and torch's CPU build."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.patch = folder, monkeypatch.setattr
        folder.mkdir()
        monkeypatch.setenv("PATH", str(folder))
        for name in ("CC", "CUDA_VISIBLE_DEVICES", "LOCAL_RANK"):
            monkeypatch.delenv(name, raising=False)
        self.program("gcc", "")
        (folder / "Python.h").touch()
        self.patch("rgsn.device.sysconfig.get_path", lambda *_: str(folder))
        self.patch("rgsn.device.find_spec", lambda name: name)
        self.patch("rgsn.install.nvidia.PCI_DEVICES", folder)
        self.torch(None)

    def program(self, name, script):
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)

    def driver(self, version, *gpus):
        lines = "\n".join(f"{name}, {version}, {capability}" for name, capability in gpus)
        self.program("nvidia-smi", f"echo '{lines}'")

    def plug_in(self, vendor, kind):
        slot = self.folder / f"{vendor}-{kind}"
        slot.mkdir()
        (slot / "vendor").write_text(f"{vendor}\n")
        (slot / "class").write_text(f"{kind}\n")

    def torch(self, cuda, *seen):
        """A build for this version of CUDA, which sees these GPUs."""

        def capability(index):
            return tuple(map(int, seen[index or 0][1].split(".")))

        self.patch(torch.version, "cuda", cuda)
        self.patch(torch.cuda, "is_available", lambda: bool(seen))
        self.patch(torch.cuda, "device_count", lambda: len(seen))
        self.patch(torch.cuda, "get_arch_list", lambda: ARCHITECTURES[cuda])
        self.patch(torch.cuda, "get_device_name", lambda index: seen[index or 0][0])
        self.patch(torch.cuda, "get_device_capability", capability)
