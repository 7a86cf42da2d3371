"""Install torch and DGL where they are missing. Other arguments go to `pip install`.

python -m rgsn.install                  after `pip install`, on Python 3.12 or later
python -m rgsn.install .                in a clone: rgsn too, with the torch that suits the machine
python -m rgsn.install --torch cu126    replace torch by another build
"""

import argparse
import os
import site
import subprocess
import sys
import sysconfig
from importlib import metadata
from subprocess import PIPE, STDOUT

from rgsn.install.nvidia import BUILDS, best_build, list_gpus

TORCH_VERSION = "2.13.0"
TORCH_INDEX = "https://download.pytorch.org/whl"
PYPI_BUILD = "cu130"  # what PyPI serves for Linux
DGL_VERSION = "1.1.3"
BROKEN_DGL = ("0.", "2.0.", "2.1.", "2.2.")  # what `pip install dgl` finds; none imports today


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m rgsn.install",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--torch", choices=["auto", "cpu", *BUILDS, "pypi"], default="auto")
    options, requirements = parser.parse_known_args(argv)
    try:
        if options.torch != "auto" or installed("torch") is None:
            requirements.append(install_torch(options.torch))
        if requirements:
            pip("install", *requirements)
        install_dgl()
    except subprocess.CalledProcessError as error:
        last_lines = error.output.splitlines()[-25:]
        sys.exit("\n".join([*last_lines, f"rgsn: `pip {' '.join(error.cmd[3:])}` failed."]))


def install_torch(choice: str) -> str:
    """Installs a build of torch alone, and returns the requirement that brings in the rest."""
    build, plain = choice, f"torch=={TORCH_VERSION}"
    if choice == "auto":
        build = (best_build(list_gpus()) or "cpu") if sys.platform == "linux" else "pypi"
    print(f"Installing torch {TORCH_VERSION} ({build}). This can take a few minutes.", flush=True)
    if build not in ("pypi", PYPI_BUILD):
        exact = f"{plain}+{build}"
        index = f"{os.environ.get('RGSN_TORCH_INDEX', TORCH_INDEX)}/{build}"
        try:
            # pip's own sources come first: they may be a mirror, or a folder of wheels.
            if not pip("install", "--no-deps", exact, check=False):
                pip("install", "--no-deps", "--retries", "1", "--index-url", index, exact)
            return exact
        except subprocess.CalledProcessError:
            if (choice, build) != ("auto", "cpu"):  # PyPI's build would not do instead
                raise
            print(f"Cannot get {exact} from {index}. Taking PyPI's torch, with 3 GB of CUDA.")
    if "+" in (installed("torch") or ""):  # to pip, any build satisfies the plain requirement
        pip("install", "--no-deps", "--force-reinstall", f"torch==={TORCH_VERSION}")
    return plain


def install_dgl() -> None:
    """Installs DGL's wheel for Python 3.11, whose library is loaded by ctypes on later ones."""
    version = installed("dgl")
    if version and not version.startswith(BROKEN_DGL):
        return
    if version:
        pip("uninstall", "--yes", "dgl")
    folder = sysconfig.get_path("platlib")
    if site.ENABLE_USER_SITE and not os.access(folder, os.W_OK):  # as pip itself would
        folder = site.getusersitepackages()
    foreign = ["--no-deps", "--only-binary", ":all:", "--python-version", "3.11"]
    # Compiled now, or its first import would print a SyntaxWarning.
    pip("install", *foreign, "--compile", "--upgrade", "--target", folder, f"dgl=={DGL_VERSION}")


def installed(package: str) -> str | None:
    """The package's version, if it is installed."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def pip(*arguments: str, check: bool = True) -> bool:
    """Runs this Python's pip in silence, and tells whether it succeeded."""
    command = [sys.executable, "-m", "pip", *arguments]
    done = subprocess.run(command, stdout=PIPE, stderr=STDOUT, text=True, check=check)
    return done.returncode == 0


if __name__ == "__main__":
    main()
