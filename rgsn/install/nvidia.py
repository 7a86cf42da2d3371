"""This machine's NVIDIA GPUs, found without torch, and the build of torch that suits them."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

PCI_DEVICES = Path("/sys/bus/pci/devices")
OLDEST_CAPABILITY = (7, 0)  # that Triton compiles for: the V100
OLDEST_DRIVER = {12: 525, 13: 580}  # for each major version of CUDA


class GPU(NamedTuple):
    """One line of `nvidia-smi`."""

    name: str
    driver: int  # the major version
    capability: tuple[int, int]


class Build(NamedTuple):
    """One of the CUDA builds of torch that PyTorch publishes."""

    cuda: int  # the major version
    oldest: tuple[int, int]  # compute capabilities
    newest: tuple[int, int]

    def runs_on(self, gpu: GPU) -> bool:
        in_range = self.oldest <= gpu.capability <= self.newest
        return in_range and gpu.driver >= OLDEST_DRIVER[self.cuda]


# In order of preference. The capabilities are from `torch.cuda.PYTORCH_RELEASES_CODE_CC`.
BUILDS = {
    "cu130": Build(13, (7, 5), (12, 9)),
    "cu126": Build(12, OLDEST_CAPABILITY, (9, 0)),
    "cu129": Build(12, (7, 5), (12, 9)),
}


def list_gpus() -> list[GPU]:
    """The GPUs that NVIDIA's driver reports: none if it is missing or does not answer."""
    # Drivers before 510 do not know compute_cap. They are too old for any build, whatever the GPU.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            answer = subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
        except (OSError, subprocess.TimeoutExpired):
            return []
        if lines := re.findall(r"^(.+?), (\d+)\.[\d.]+(?:, (\d+)\.(\d)|, \[.*)?$", answer, re.M):
            return [
                GPU(name, int(driver), (int(major), int(minor)) if major else OLDEST_CAPABILITY)
                for name, driver, major, minor in lines
            ]
    return []


def has_gpu_hardware() -> bool:
    """Whether an NVIDIA GPU is plugged in, with or without a driver."""
    return any(
        vendor.read_text().strip() == "0x10de"
        and vendor.with_name("class").read_text().startswith("0x03")  # a display controller
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def best_build(gpus: list[GPU]) -> str | None:
    """The name of the build that runs on most of `gpus`, or None if none runs on any."""
    counts = {name: sum(map(build.runs_on, gpus)) for name, build in BUILDS.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
