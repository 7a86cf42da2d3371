import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_wheel_makes_table_4_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT], check=True
    )
    (wheel,) = Path("dist").glob("*.whl")
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--no-index",
            "--no-deps",
            "--target",
            "site",
            wheel,
        ],
        check=True,
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = [sys.executable, "-c", "from rgsn.cli.config import CONF; print(CONF)"]
    assert subprocess.check_output(where, env=environment, text=True).strip() == str(
        tmp_path.resolve() / "site/rgsn/conf"
    )
    command = ["site/bin/rgsn", "table", "table4", "dataset=mini-mag", "seeds=1", "train.epochs=1"]
    subprocess.run(command, env=environment, check=True)
    table = Path("results/table4/mini-mag/table4.md").read_text()
    assert table.count("| 1 |") == 7
    assert "generated stand-in" in table
