import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_every_kernel_compiles_for_an_h100(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command, root = [sys.executable, "-m", "tests.ops.compile_for_h100"], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == {
        "sample_kernel",
        "sddmm_kernel",
        "owners_kernel",
        "pieces_kernel",
        "spmm_kernel",
        "spmm_backward_kernel",
        "adamw_kernel",
        "draw_kernel",
        "mark_kernel",
        "number_kernel",
        "standard_kernel",
        "standard_backward_kernel",
        "ascent_kernel",
        "message_sums_kernel",
        "update_kernel",
        "message_grads_kernel",
    }
