"""The dashboard against runs that were really logged offline, and against a stand-in server."""

import gzip
import http.server
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from rgsn.cli.main import main
from rgsn.report.cells import flatten
from tests.processes import ROOT, Process, wandb_runs

dashboard = pytest.importorskip("experiments.dashboard")


def log_every_kind_of_run():
    small = [
        "dataset=mini-mag",
        "train.epochs=1",
        "model.depth=3",
        "model.width=8",
        "sampler.fanouts=[2]",
    ]
    sweep = ["seed=0,1", "tricks.ft=true,false", "wandb.mode=disabled"]
    assert main(["train", *small, "evaluation.svm=true"]) == 0
    assert main(["train", "-m", *small, *sweep]) == 0
    assert main(["compare"]) == 0
    assert main(["tune", *small, "trials=1"]) == 0


class Stub(http.server.BaseHTTPRequestHandler):
    """Answers the few questions that saving a view or a run asks."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
        variables = request.get("variables") or {}
        project = {"id": "p", "name": "rgsn", "entityName": "group"}
        if "query" not in request:  # a run's history
            data = {}
        elif "bucket(" in request["query"]:  # is there a run to resume? It has been deleted
            data = {"model": project | {"entity": {"id": "e", "name": "group"}, "bucket": None}}
        elif "upsertBucket" in request["query"]:
            self.server.saved.append(variables)
            owned = project | {"entity": {"id": "e", "name": "group"}}
            data = {
                "upsertBucket": {"bucket": {"id": "b", "name": variables["name"], "project": owned}}
            }
        elif "createRunFiles" in request["query"]:
            data = {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": []}}
        elif "upsertView" in request["query"]:
            self.server.saved.append(variables)
            view = variables | {"id": "v", "project": project}
            data = {"upsertView": {"view": view, "inserted": True}}
        elif "models(" in request["query"]:
            ending = {"endCursor": None, "hasNextPage": False}
            node = project | {
                "createdAt": "2027-01-01T00:00:00",
                "isBenchmark": False,
                "user": None,
            }
            data = {"models": {"edges": [{"node": node}], "pageInfo": ending}}
        else:
            data = {"viewer": {"id": "u", "entity": "group", "username": "someone"}}
        answer = json.dumps({"data": data}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def python(tmp_path):
    """Runs Python with a home of its own, and with the stub as its only W&B server."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {k: v for k, v in os.environ.items() if not k.startswith("WANDB_")} | {
            "PYTHONPATH": str(ROOT),
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "WANDB_API_KEY": "0" * 40,
            "WANDB_ERROR_REPORTING": "false",
        }
        environment |= {f"WANDB_{n}_DIR": str(tmp_path / n) for n in ("CONFIG", "CACHE", "DATA")}

        def run(*arguments):
            command = [sys.executable, *map(str, arguments)]
            done = subprocess.run(
                command, env=environment, capture_output=True, text=True, timeout=120
            )
            assert done.returncode == 0, done.stderr
            return done.stdout + done.stderr

        run.saved = server.saved = []
        yield run
        server.shutdown()


def found(node, key):
    """Every value of `key`, at any depth."""
    if isinstance(node, dict):
        yield from [node[key]] if key in node else []
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from found(child, key)


def test_every_name_in_a_panel_is_logged(python):
    Process(
        log_every_kind_of_run, WANDB_MODE="offline", WANDB_DATA_DIR=str(Path("data").absolute())
    ).succeeds()
    history, summary, config, job_types = set(), set(), set(), set()
    for log in wandb_runs():
        results = {name for entry in log["summary"] for name in entry["update"]}
        job_type = log["run"][0].get("job_type")
        assert ("test_accuracy" in results) == (job_type not in ("table", "trial"))
        history |= {name for entry in log["history"] for name in entry["item"]}
        config |= set(flatten(log["run"][0]["config"]["update"]))
        summary |= results
        job_types.add(job_type)

    dashboard.main(["--out", "views.json"])
    views = json.loads(Path("views.json").read_text())
    metrics = {name for names in found(views, "metrics") for name in names}
    bars = {name for name in metrics if name.startswith("summary_metrics.")}
    assert {"nodes_per_second", "epoch"} < (metrics - bars) | set(found(views, "xAxis")) <= history
    assert set() < {name.partition(".")[2] for name in bars} <= summary
    patterns = set(found(views, "metricRegex"))
    assert [any(re.search(pattern, name) for name in history) for pattern in patterns] == [True] * 3
    media = {name for names in found(views, "mediaKeys") for name in names}
    tables = {key["val"] for key in found(views, "key") if key.get("nodeType") == "const"}
    assert (media, tables) == ({"figure"}, {"table", "differences"})
    assert {f"{name}._type" for name in media | tables} <= history
    axes = [accessor.replace(".value", "").split(":") for accessor in found(views, "accessor")]
    assert [name in {"config": config, "summary": summary}[part] for part, name in axes] == [
        True
    ] * 6
    groups = [
        key for keys in found(views, "grouping") for key in keys if key["section"] == "config"
    ]
    assert set() < {key["name"].replace(".value", "") for key in groups} <= config
    assert {"table", "trial"} <= job_types
    assert python.saved == []


def test_both_views_are_saved_to_the_user_s_own_entity(python):
    python("-m", "experiments.dashboard")
    saved = [(view["type"], view["entityName"], view["projectName"]) for view in python.saved]
    assert saved == [("runs", "group", "rgsn"), ("project-view", "group", "rgsn")]
    assert "Table 4: Ablation of R-GSN" in python.saved[0]["spec"]


def test_sync_uploads_ended_runs_once_and_passes_over_a_killed_one(python):
    start = "wandb.init(dir='runs', mode='offline', id='{}', settings=PRIVATE)"
    imports = "import wandb; from rgsn.runs.tracking import PRIVATE"
    python("-c", f"{imports}; {start.format('good')}.finish(); {start.format('dead')}.finish()")
    (killed,) = Path("runs/wandb").glob("offline-run-*-dead/*.wandb")
    killed.write_bytes(killed.read_bytes()[:7])  # its header, as kill -9 leaves it
    assert "1 to upload, 0 uploaded already, 1 left out" in python("-m", "experiments.sync")
    assert {run["name"] for run in python.saved} == {"good"}
    assert "0 to upload, 1 uploaded already" in python("-m", "experiments.sync")


def test_a_run_that_was_deleted_in_wandb_is_replaced_by_a_new_one(python):
    Path("id.txt").write_text("deleted")
    python(
        "-c",
        "from pathlib import Path; from rgsn.runs.tracking import WandbSettings, tracking\n"
        "with tracking(WandbSettings('online'), Path('runs'), 'a', {}, Path('id.txt')): pass",
    )
    assert {run["name"] for run in python.saved} == {Path("id.txt").read_text()} != {"deleted"}
