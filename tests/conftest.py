import functools
import gc
import http.server
import os
import socket
import threading

# A second thread would wait for the other test process's core. Tests ask for it through `threads`.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

import pytest
import torch
from hypothesis import HealthCheck, settings

from rgsn.ops import backend

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or a GPU that torch cannot use would stop each run

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

GPU = pytest.param("cuda", marks=pytest.mark.gpu)
TRITON = pytest.param("triton", marks=[pytest.mark.gpu] if torch.cuda.is_available() else [])


def pytest_collection_finish():
    """Spares the garbage collector the millions of objects that imports have made."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own folders and seed, and can reach this machine only."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RGSN_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("RGSN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.setenv("no_proxy", "*")
    resolve = socket.getaddrinfo

    def local_only(host, *arguments, **options):
        assert host in ("127.0.0.1", "localhost"), f"a test tried to reach {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", GPU])
def device(request):
    return torch.device(request.param)


@pytest.fixture(params=["numba", TRITON])
def kernel_device(request, monkeypatch):
    """Runs a test on both sets of kernels."""
    return torch.device("cpu") if request.param == "numba" else use_triton(monkeypatch)


@pytest.fixture(params=[TRITON])
def triton_device(monkeypatch):
    return use_triton(monkeypatch)


def use_triton(monkeypatch):
    """Returns the device on which Triton's kernels run: a GPU, or else its interpreter's."""
    if torch.cuda.is_available():
        return torch.device("cuda")
    pytest.importorskip("triton")
    monkeypatch.setattr(backend, "runs_triton", lambda tensor: True)
    monkeypatch.setattr(backend, "use_cpu_kernel", lambda x: False)
    return torch.device("cpu")


@pytest.fixture
def threads():
    """Sets torch's number of threads until the test ends."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def server(tmp_path):
    """Serves `server.folder` at `server.url`, and lists what was asked for in `server.requests`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            self.server.requests.append(self.path)

        def log_error(self, *_):
            pass

    folder = tmp_path / "served"
    folder.mkdir()
    with http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    ) as httpd:
        httpd.folder, httpd.url, httpd.requests = (
            folder,
            f"http://127.0.0.1:{httpd.server_port}",
            [],
        )
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()
