"""Jobs side by side on one machine: each process takes the next job that is free."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from rgsn.cli.config import Config
from rgsn.cli.jobs import load
from rgsn.cli.sweeps.outcomes import Outcome
from rgsn.cli.sweeps.workers import Worker

# On a graph this small a step is mostly Python's work, which a second thread cannot share.
MOST_NODES, MOST_EDGES, MOST_FEATURE_BYTES = 50_000, 10**6, 2**27
MOST_PROCESSES = 8  # each takes half a gigabyte

Outcomes = Iterator[tuple[int, Outcome]]  # by the job's number, as they come


def share_out(
    numbers: Iterable[int], workers: list[Worker], here: Callable[[int], Outcome] | None = None
) -> Outcomes:
    """Trains the jobs on `workers` and, through `here`, in this process too.

    With `here`, a worker takes no job until it has started up, so no job waits for that.
    """
    pending, ended = deque(numbers), queue.SimpleQueue[tuple[int, Outcome]]()
    starting, count = set(map(id, workers if here else [])), len(pending)

    def take(train: Callable[[int], Outcome]) -> None:
        number = pending.popleft()
        try:
            ended.put((number, train(number)))
        except Exception as error:
            ended.put((number, Outcome.of_error(error)))

    def work(worker: Worker) -> None:
        ready = not here or worker.warm_up()
        starting.discard(id(worker))
        with suppress(IndexError):  # none is left
            while ready:
                take(worker.train)
        worker.stop()

    threads = [threading.Thread(target=work, args=(w,), daemon=True) for w in workers]
    try:
        for worker, thread in zip(workers, threads, strict=True):
            if here:
                worker.start("start")
            thread.start()
        for _ in range(count):
            if here and ended.empty():
                with suppress(IndexError):
                    take(here)
            yield ended.get()
    finally:
        pending.clear()
        for worker in workers:
            if worker.child and id(worker) in starting:
                worker.child.kill()
    for thread in threads:
        thread.join()


def processes_for(jobs: Sequence[Config]) -> int:
    """How many processes should share these jobs, if the user has chosen no launcher.

    Several only for R-GSN and R-GCN on a CPU, whose results do not depend on their threads.
    """
    if len(jobs) < 4 or not all(map(_is_plain, jobs)):
        return 1
    import torch

    if any(job.device == "auto" for job in jobs) and torch.cuda.is_available():
        return 1
    count = min(cores(), len(jobs) // 2, MOST_PROCESSES)
    with suppress(Exception):  # each job will meet the same error, and report it
        if count > 1 and all(map(_is_small, {repr(job.dataset): job for job in jobs}.values())):
            return count
    return 1


def cores() -> int:
    """As many as torch would use, within this container's quota."""
    import joblib
    import torch

    return min(torch.get_num_threads(), joblib.cpu_count())


def _is_plain(job: Config) -> bool:
    """Online, W&B may ask for a login and prints its links, which a worker could not."""
    usual = job.model.family == "relational" and not (job.tricks.trees or job.train.challenger)
    return usual and job.device in ("auto", "cpu") and job.wandb.mode != "online"


def _is_small(job: Config) -> bool:
    from rgsn.tasks.links import LinkTask  # brings in torch

    dataset = load(job)
    if dataset.timing or isinstance(dataset.task, LinkTask):  # whose size is in their examples
        return False
    dense = sum(getattr(rows, "nbytes", 0) for rows in dataset.features.values())
    edges = sum(len(sources) for sources, _ in dataset.edges.values())
    few = sum(dataset.counts.values()) <= MOST_NODES and edges <= MOST_EDGES
    return few and dense <= MOST_FEATURE_BYTES
