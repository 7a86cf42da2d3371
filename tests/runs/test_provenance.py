import ast
import io
import os
import subprocess
import tokenize
from pathlib import Path

import pytest
import torch

import rgsn
from rgsn.runs import provenance
from tests.graphs import random_dataset, small_settings

SOURCE = '''"""A module."""
LIMIT = 3  # a comment
MARK = "# no comment"


def f(x):
    """What it does: "quoted", with a # and an apostrophe's mark.

    More.
    """
    # it's a comment with an odd " quote
    return g(
        """an argument"""
    ) + 'y'
'''


def hash_of(source):
    Path("code.py").write_bytes(source.encode())
    return provenance.hash_code([Path("code.py")])


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ('"""A module."""', "", True),
        ("a comment\n", "another\n# and one more\n\n", True),
        ("More.", "Less, in ünicode.", True),
        ("\n", "\r\n", True),
        ("3", "4", False),
        ("# no comment", "# still none", False),
        ("an argument", "another", False),
        ("'y'", "'z'", False),
        ("    return", "     return", False),
    ],
)
def test_only_code_counts_in_the_source_hash(old, new, same):
    assert old in SOURCE
    assert (hash_of(SOURCE.replace(old, new)) == hash_of(SOURCE)) == same


def test_the_hash_is_the_same_on_every_python():
    assert hash_of(SOURCE)[:16] == "a4619b056bef3a5b"


def test_what_is_left_out_of_the_hash_is_what_python_takes_for_comments_and_docstrings():
    for path in (p for files in provenance.TRAINING_CODE for p in provenance.PACKAGE.glob(files)):
        source = path.read_text()
        lines = source.split("\n")
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type == tokenize.COMMENT:
                lines[token.start[0] - 1] = lines[token.start[0] - 1][: token.start[1]]
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", 0), str):
                lines[node.lineno - 1 : node.end_lineno] = [""] * (
                    node.end_lineno - node.lineno + 1
                )
        expected = [line.rstrip() for line in lines if line.strip()]
        assert provenance.code_lines(source) == expected, path


def fail(*_, **__):
    raise RuntimeError("not on this machine")


def without_vm_hwm(monkeypatch):
    """As under gVisor."""
    read = Path.read_text

    def read_text(path, *arguments, **options):
        return "VmRSS: 1 kB\n" if path.name == "status" else read(path, *arguments, **options)

    monkeypatch.setattr(Path, "read_text", read_text)


def test_the_host_s_peak_is_known_without_vm_hwm(monkeypatch):
    without_vm_hwm(monkeypatch)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert 50e6 < provenance.peak_memory(torch.device("cpu"))["host"] < memory


def test_a_run_is_kept_when_nothing_about_its_machine_can_be_found(monkeypatch):
    without_vm_hwm(monkeypatch)
    provenance._commit.cache_clear()
    monkeypatch.setattr(subprocess, "run", fail)
    for name in ("distribution", "_max_rss"):
        monkeypatch.setattr(provenance, name, fail)
    monkeypatch.setattr(torch.cpu, "get_capabilities", fail)
    dataset = random_dataset(dtype=torch.float32)
    record = rgsn.run(dataset, small_settings()).record
    assert (record.peak_memory_bytes, record.provenance["commit"]) == ({}, None)
    assert record.provenance["versions"]["torch"] == "unknown"
    assert rgsn.run(dataset, small_settings()).reused


def test_a_gpu_that_tells_nothing_is_still_described(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", fail)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", fail)
    assert provenance.describe(torch.device("cuda"))["device"] == "GPU"
    assert list(provenance.peak_memory(torch.device("cuda"))) == ["host"]
