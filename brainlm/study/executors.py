"""Where jobs run: in this process, on this machine's cores, or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import joblib

from brainlm.data.errors import InputError
from brainlm.io.outputs import cache_folder
from brainlm.study.file import SlurmSettings
from brainlm.study.jobs import Failure, Job, attempt, failures

Executor = Callable[[Sequence[Job]], Iterator[list[Failure]]]
"""Runs jobs, and yields each one's failures as it ends."""

_TRIES = 3
_POLL_SECONDS = 2.0
_NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
# Loading a model and drawing figures are not thread-safe, so a worker's threads all serve one job.
_ONE_JOB = threading.Lock()


@contextmanager
def executor(n_jobs: int, scheduler: str | None, slurm: SlurmSettings | None) -> Iterator[Executor]:
    """A running scheduler if named; else `n_jobs` local workers if asked for; else SLURM, or this process."""
    if scheduler is None and (n_jobs or slurm is None):
        yield partial(_on_cores, n_jobs) if n_jobs > 1 else lambda jobs: map(attempt, jobs)
        return
    if not all(map(find_spec, ("dask_jobqueue", "distributed"))):
        raise InputError('Clusters need Dask. In brainlm\'s folder, run: pip install ".[cluster]"')
    from distributed import Client

    with ExitStack() as stack:
        address, threads, cluster = scheduler, None, None
        if address is None and slurm is not None:
            cluster = stack.enter_context(_slurm_workers(slurm))
            address, threads = cluster.scheduler_address, slurm.cores
        try:
            client = stack.enter_context(Client(address, timeout=15, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Check --scheduler."
            ) from error
        yield partial(_on_cluster, client, cluster, threads)


@contextmanager
def _slurm_workers(slurm: SlurmSettings) -> Iterator[Any]:
    """Submits the workers, and yields their cluster."""
    from dask_jobqueue import SLURMCluster
    from distributed import Status

    options = slurm.model_dump(mode="json", exclude={"jobs", "cores"}, exclude_none=True)
    try:
        # Dask hands a worker a job for each of its threads, and the others could not take those that wait.
        # So a worker has one thread, and its job uses all the cores that were booked.
        cluster = SLURMCluster(cores=1, job_cpu=slurm.cores, scheduler_options=_NO_DASHBOARD, **options)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"[slurm]: {error}. Check its memory and interface.") from error

    async def submit() -> None:
        # On its own, `scale` only logs a refusal by sbatch, and the study would wait for ever.
        cluster.scale(slurm.jobs)
        await cluster

    with cluster:
        try:
            cluster.sync(submit)
        except (OSError, RuntimeError) as error:
            for job in cluster.workers.values():
                job.status = Status.failed  # Closing asserts this, but dask-jobqueue never sets it.
            raise InputError(f"sbatch started no worker. Check [slurm], or use --jobs. {error}") from error
        yield cluster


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


def _on_worker(job: Job, cache: Path, threads: int | None) -> list[Failure]:
    import torch
    from distributed import get_worker

    with _ONE_JOB:
        os.environ["BRAINLM_CACHE"] = str(cache)
        torch.set_num_threads(threads or get_worker().state.nthreads)
        return attempt(job)


def _on_cluster(
    client: Any, cluster: Any, threads: int | None, jobs: Sequence[Job]
) -> Iterator[list[Failure]]:
    """Dask moves a lost worker's jobs to another, but does not replace the workers of our `cluster`."""
    # Bound by `partial`, so that Dask does not search a job's fields for tasks.
    cache, ended = cache_folder().absolute(), SimpleQueue[Any]()
    futures = {client.submit(partial(_on_worker, job, cache, threads), pure=False): job for job in jobs}
    for future in futures:
        future.add_done_callback(ended.put)
    while futures and (cluster is None or cluster.workers or not ended.empty()):
        with suppress(Empty):
            job = futures.pop(future := ended.get(timeout=_POLL_SECONDS))
            try:
                failed = future.result()
            except Exception as error:
                failed = failures(job, error)
            yield failed
    for job in futures.values():
        yield failures(job, RuntimeError("SLURM ended every worker, as at their walltime or memory limit."))
