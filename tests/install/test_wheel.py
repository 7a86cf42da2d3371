import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_is_whole_and_makes_table_4_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT]
    subprocess.run(build, check=True)  # from the source archive, which is so tested too
    (wheel,) = Path("dist").glob("*.whl")
    modules = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("rgsn/**/*.py")}
    assert modules - set(zipfile.ZipFile(wheel).namelist()) == set()
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*install, "--target", "site", wheel], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = [sys.executable, "-c", "from rgsn.cli.config import CONF; print(CONF)"]
    conf = subprocess.check_output(where, env=environment, text=True).strip()
    assert conf == str(tmp_path.resolve() / "site/rgsn/conf")
    # With their files' dates, Numba reuses the checkout's compiled kernels.
    shutil.copytree(ROOT / "rgsn/ops/cpu", "site/rgsn/ops/cpu", dirs_exist_ok=True)
    command = ["site/bin/rgsn", "table", "table4", "dataset=mini-mag", "seeds=1", "train.epochs=1"]
    subprocess.run(command, env=environment, check=True)
    table = Path("results/table4/mini-mag/table4.md").read_text()
    assert table.count("| 1 |") == 7
    assert "generated stand-in" in table
