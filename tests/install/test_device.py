import pytest
import torch

from rgsn import ops
from rgsn.cli.commands.doctor import kernel_error
from rgsn.cli.main import main
from rgsn.device import choose_device
from rgsn.errors import SettingError
from tests.install.machines import A10, ARCHITECTURES, GTX_1080, H100, RTX_5090, V100

CPU = torch.device("cpu")
pytestmark = pytest.mark.filterwarnings("error:Using the CPU")


def test_without_a_gpu_the_cpu_is_used_in_silence(machine):
    machine.plug_in("0x8086", "0x030000")  # Intel's graphics
    machine.plug_in("0x10de", "0x068000")  # an NVIDIA bridge
    machine.program("nvidia-smi", "echo 'NVIDIA-SMI has failed'; exit 9")
    assert choose_device("auto") == CPU
    for name in ("cuda", "cuda:1"):
        with pytest.raises(SettingError, match=r"sees no GPU.*has no NVIDIA GPU"):
            choose_device(name)
    with pytest.raises(SettingError, match=r"Choose from: auto, cpu, cuda\.$"):
        choose_device("gpu")


@pytest.mark.parametrize(
    ("gpu", "cuda"), [(H100, "13.0"), (V100, "12.6"), (("NVIDIA L4", "8.9"), "13.0")]
)
def test_a_gpu_that_works_is_used(machine, gpu, cuda):
    machine.torch(cuda, gpu)
    assert choose_device("auto") == choose_device("cuda") == torch.device("cuda")
    assert choose_device("cuda:0") == torch.device("cuda:0")
    with pytest.raises(SettingError, match=r"Choose from: auto, cpu, cuda, cuda:0\.$"):
        choose_device("cuda:1")


def test_ptx_runs_on_a_later_gpu(machine, monkeypatch):
    monkeypatch.setitem(ARCHITECTURES, "12.6", ["sm_80", "sm_90a", "compute_90"])
    machine.torch("12.6", RTX_5090)
    assert choose_device("auto").type == "cuda"


def test_each_process_of_torchrun_checks_its_own_gpu(machine, monkeypatch):
    machine.torch("13.0", V100, H100)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert choose_device("auto") == choose_device("cuda") == torch.device("cuda:1")
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(SettingError, match="no kernels for the Tesla V100"):
        choose_device("auto")


@pytest.mark.parametrize(
    ("gpu", "driver", "cuda", "seen", "cause", "remedy"),
    [
        (H100, "580.65.06", None, False, "built without CUDA", "--torch cu130"),
        (
            A10,
            "535.104.05",
            "13.0",
            False,
            "driver 580, but the NVIDIA A10 has 535",
            "--torch cu126",
        ),
        (RTX_5090, "570.86", "13.0", False, "needs NVIDIA's driver 580", "--torch cu129"),
        (A10, "515.43.04", "12.6", False, "needs NVIDIA's driver 525", "Upgrade NVIDIA's driver"),
        (V100, "580.65.06", "13.0", True, "no kernels for the Tesla V100", "--torch cu126"),
        (RTX_5090, "580.65.06", "12.6", True, "no kernels for the NVIDIA GeForce", "--torch cu130"),
        (H100, "580.65.06", "13.0", False, "CUDA does not start", "/dev/nvidia"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_refused_with_a_remedy(
    machine, gpu, driver, cuda, seen, cause, remedy
):
    machine.driver(driver, gpu)
    machine.torch(cuda, *[gpu] * seen)
    for name in ("auto", "cuda"):
        with pytest.raises(SettingError, match=f"(?s){cause}.*{remedy}"):
            choose_device(name)
    assert choose_device("cpu") == CPU


@pytest.mark.parametrize("hidden", ["", "-1", "NoDevFiles"])
def test_hiding_the_gpus_asks_for_the_cpu(machine, monkeypatch, hidden):
    machine.driver("580.65.06", H100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
    assert choose_device("auto") == CPU


@pytest.mark.parametrize("visible", ["3", "GPU-8932f937"])
def test_naming_a_gpu_that_is_not_there_does_not(machine, monkeypatch, visible):
    machine.driver("580.65.06", H100)
    machine.torch("13.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(SettingError, match=f"Check CUDA_VISIBLE_DEVICES='{visible}'"):
        choose_device("auto")


@pytest.mark.parametrize("seen", [[], [GTX_1080]])
def test_a_gpu_too_old_for_any_build_is_passed_over_with_a_warning(machine, seen):
    machine.driver("580.65.06", GTX_1080)
    machine.torch("12.6", *seen)
    with pytest.warns(UserWarning, match="Using the CPU. The NVIDIA GeForce GTX 1080 is too old"):
        assert choose_device("auto") == CPU


def test_a_gpu_without_a_driver_is_passed_over_with_a_warning(machine):
    machine.plug_in("0x10de", "0x030200")
    with pytest.warns(UserWarning, match="Install NVIDIA's driver"):
        assert choose_device("auto") == CPU


def test_what_triton_needs_is_named_before_training(machine, monkeypatch):
    machine.torch("13.0", H100)
    (machine.folder / "gcc").unlink()
    (machine.folder / "Python.h").unlink()
    with pytest.raises(SettingError, match=r"need a C compiler .* and Python's headers"):
        choose_device("auto")
    (machine.folder / "Python.h").touch()
    machine.program("icx", "")
    monkeypatch.setenv("CC", "icx")
    assert choose_device("auto").type == "cuda"
    monkeypatch.setattr("rgsn.device.find_spec", lambda _: None)
    with pytest.raises(SettingError, match=r"need Triton \(pip install triton\)\."):
        choose_device("auto")


def test_the_doctor_s_check_passes_on_both_sets_of_kernels(kernel_device):
    assert 0 < kernel_error(kernel_device) < 2e-5


def test_the_doctor_names_the_device_and_the_reason(machine, capsys):
    assert main(["doctor"]) == 0
    out = capsys.readouterr().out
    assert "Device: cpu. This machine has no NVIDIA GPU." in out
    assert "Numba's neighbour sum and its gradient are right" in out


def test_the_doctor_reports_every_problem_at_once(machine, capsys):
    machine.driver("550.54.15", V100)
    (machine.folder / "gcc").unlink()
    assert main(["doctor"]) == 1
    out, err = capsys.readouterr()
    assert "Tesla V100-SXM2-16GB, compute capability 7.0, driver 550" in out
    assert "Triton: needs a C compiler" in out
    assert "-m rgsn.install --torch cu126" in err
    assert "Traceback" not in err
    assert main(["doctor", "device=cpu"]) == 0


@pytest.mark.parametrize("factor", [1.001, torch.nan])
def test_the_doctor_notices_a_wrong_kernel(monkeypatch, capsys, factor):
    spmm = ops.spmm
    monkeypatch.setattr(ops, "spmm", lambda *given, mean: [spmm(*given, mean=mean)[0] * factor])
    assert main(["doctor", "device=cpu"]) == 1
    assert "kernel is wrong on cpu" in capsys.readouterr().err
