"""Runs work on threads or a cluster through dask, within a budget of memory."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, Self, TypeVar
from uuid import uuid4

import numpy as np
from threadpoolctl import ThreadpoolController

from tracermap.imaging.errors import InputError
from tracermap.imaging.scratch import remove_abandoned
from tracermap.imaging.voxels import InMemory, Store, Voxels, new_store, staged
from tracermap.pipelines.options.groups import Computing

T = TypeVar("T")

_PROGRAM_BYTES = 330e6
"""The interpreter and its libraries."""
_LEAST_MEMORY = 400e6
_in_task: ContextVar[bool] = ContextVar("in_task", default=False)


class Engine:
    """Of the memory that the program itself leaves, 35% may hold whole images and 50% the chunks being worked on."""

    def __init__(self, computing: Computing, *, quiet: bool) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.workers = 1 if _in_task.get() else computing.workers or cores
        self._scheduler, self._quiet, self._exit = computing.scheduler, quiet, ExitStack()
        self.client: Any = None
        usable = max(computing.memory * 1e9, _LEAST_MEMORY) - _PROGRAM_BYTES
        self._holdable, self.working_bytes = 0.35 * usable, 0.5 * usable

    def __enter__(self) -> Self:
        remove_abandoned()
        self.client = None if _in_task.get() else self._connect()
        self._exit.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        self._exit.enter_context(np.errstate(all="ignore"))  # a voxel that fails gets a status, not a warning
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def _connect(self) -> Any:
        address = self._scheduler
        if address is None:
            distributed = sys.modules.get("distributed")
            try:
                return distributed and distributed.default_client()
            except ValueError:
                return None
        try:
            from distributed import Client

            return self._exit.enter_context(Client(address, timeout=10, set_as_default=False))
        except (OSError, ValueError):
            raise InputError(
                "--scheduler", f"no dask scheduler answers at {address}. Start one, or check the address."
            ) from None

    def reserve(self, size: float) -> None:
        """Count something that must stay in memory, such as a mask."""
        self._holdable -= size

    def _holds(self, size: float) -> bool:
        if fits := size <= self._holdable:
            self._holdable -= size
        return fits

    def store(self, shape: tuple[int, ...], dtype: type = np.float32) -> Store:
        size = np.prod(shape, dtype=float) * np.dtype(dtype).itemsize
        return new_store(shape, in_memory=self._holds(size), dtype=dtype)

    def stage(self, voxels: Voxels) -> Voxels:
        """Make an image quick to read more than once. A cluster's workers read seekable files themselves."""
        if isinstance(voxels, InMemory) and voxels.is_ready:
            return voxels
        if voxels.seekable and (self.client or voxels.nbytes > self._holdable):
            return voxels
        return staged(voxels, in_memory=self._holds(voxels.nbytes))

    def map(
        self, tasks: Sequence[Callable[[], T]], title: str, *, task_bytes: float = 0, here: bool = False
    ) -> Iterator[T]:
        """The tasks' results, in order. Tasks that write to this process's stores must run `here`."""
        remote = None if here else self.client
        threads = int(min(self.workers, len(tasks) or 1, max(self.working_bytes // max(task_bytes, 1), 1)))
        # Results are taken in waves, so that finished chunks do not pile up in memory.
        wave = 4 * (max(sum(remote.nthreads().values()), 1) if remote else threads)
        with self._progress(title, len(tasks)) as advance:
            for first in range(0, len(tasks), wave):
                graph = {f"{title}-{uuid4().hex}": (partial(_run, task),) for task in tasks[first : first + wave]}
                for result in self._compute(graph, remote, threads):
                    advance()
                    yield result

    @staticmethod
    def _compute(graph: dict[str, Any], remote: Any, threads: int) -> list[Any]:
        if not remote and threads == 1:  # nothing to schedule, so dask need not be imported
            return [task() for (task,) in graph.values()]
        if not remote:
            from dask import threaded

            return list(threaded.get(graph, list(graph), num_workers=threads))
        try:
            return list(remote.get(graph, list(graph)))
        except FileNotFoundError as error:
            raise InputError(
                error.filename,
                "a worker of the cluster cannot see it. Keep the inputs and TMPDIR on a shared file system.",
            ) from None

    def _progress(self, title: str, total: int) -> AbstractContextManager[Callable[[], object]]:
        shown = sys.stderr.isatty() and not self._quiet and total > 1 and not _in_task.get()
        return _bar(title, total) if shown else nullcontext(lambda: None)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding the libraries' pools takes longer than fitting a few curves, and only an import can add one."""
    return ThreadpoolController()


@contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[], object]]:
    from tqdm import tqdm

    with tqdm(desc=title, total=total, leave=False, bar_format="{desc} {bar} {percentage:3.0f}% {remaining}") as bar:
        yield bar.update


def _run(task: Callable[[], T]) -> T:
    """A job that runs inside a task, as a cohort's do, keeps to that task's thread."""
    token = _in_task.set(True)
    try:
        with np.errstate(all="ignore"):
            return task()
    finally:
        _in_task.reset(token)
