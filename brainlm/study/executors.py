"""Where jobs run: in this process, on this machine's cores, or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import joblib

from brainlm.data.errors import InputError
from brainlm.io.outputs import cache_folder
from brainlm.study.file import SlurmSettings
from brainlm.study.jobs import Failure, Job, attempt, failures

Executor = Callable[[Sequence[Job]], Iterator[list[Failure]]]
"""Runs jobs, and yields each one's failures as it ends."""

_TRIES = 3
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
# Loading a model and drawing figures are not thread-safe, so a worker's threads all serve one job.
_ONE_JOB = threading.Lock()


@contextmanager
def executor(n_jobs: int, scheduler: str | None, slurm: SlurmSettings | None) -> Iterator[Executor]:
    """A running scheduler if named; else `n_jobs` local workers if asked for; else SLURM, or this process."""
    if scheduler is None and (n_jobs or slurm is None):
        yield partial(_on_cores, n_jobs) if n_jobs > 1 else lambda jobs: map(attempt, jobs)
        return
    try:
        from dask_jobqueue import SLURMCluster
        from distributed import Client
    except ImportError as error:
        raise InputError('Clusters need Dask. In brainlm\'s folder, run: pip install ".[cluster]"') from error
    with ExitStack() as stack:
        cluster: Any = scheduler
        if cluster is None and slurm is not None:
            options = slurm.model_dump(mode="json", exclude={"jobs"}, exclude_none=True)
            cluster = SLURMCluster(
                n_workers=slurm.jobs, processes=1, scheduler_options=_NO_DASHBOARD, **options
            )
            stack.enter_context(cluster)
        try:
            client = stack.enter_context(Client(cluster, timeout=15))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler} ({error}). Check --scheduler."
            ) from error
        yield partial(_on_cluster, client)


def _numbered(number: int, job: Job) -> tuple[int, list[Failure]]:
    return number, attempt(job)


def _on_cores(n_workers: int, jobs: Sequence[Job]) -> Iterator[list[Failure]]:
    """A killed worker takes joblib's whole pool down, so the jobs that were left get a new one."""
    left, threads = dict(enumerate(jobs)), max(1, joblib.cpu_count() // n_workers)

    def run(numbers: list[int]) -> Iterator[list[Failure]]:
        with joblib.parallel_config(backend="loky", inner_max_num_threads=threads):
            pool = joblib.Parallel(n_workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)
            for number, failed in pool(joblib.delayed(_numbered)(number, left[number]) for number in numbers):
                del left[number]
                yield failed

    for _ in range(_TRIES - 1):
        with suppress(BrokenExecutor):
            yield from run(list(left))
    # Alone, a job has all the memory, and can take no other down with it.
    for number, job in list(left.items()):
        try:
            yield from run([number])
        except BrokenExecutor:
            yield failures(job, RuntimeError("Its worker was killed, most likely for lack of memory."))


def _on_worker(job: Job, cache: Path) -> list[Failure]:
    import torch
    from distributed import get_worker

    with _ONE_JOB:
        os.environ["BRAINLM_CACHE"] = str(cache)
        torch.set_num_threads(get_worker().state.nthreads)
        return attempt(job)


def _on_cluster(client: Any, jobs: Sequence[Job]) -> Iterator[list[Failure]]:
    """Dask itself moves the jobs of a lost worker to another."""
    from distributed import as_completed

    # Bound by `partial`, so that Dask does not search a job's fields for tasks.
    cache = cache_folder().absolute()
    futures = {client.submit(partial(_on_worker, job, cache), pure=False): job for job in jobs}
    for future in as_completed(futures):
        job = futures.pop(future)
        try:
            yield future.result()
        except Exception as error:
            yield failures(job, error)
