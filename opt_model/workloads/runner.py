"""Running many independent tasks: here, in processes, or on any executor."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor, as_completed
from dataclasses import dataclass, field

from opt_model.errors import InputError, whole
from opt_model.workloads.journal import Journal, digest, model_fingerprint

MAX_JOBS = 1024
_FRUITLESS_POOLS = 3

Work = Callable[[], bytes]  # picklable, and its answer is one line of JSON


@dataclass
class Runner:
    """How tasks are run. With a journal, each answer is saved as it arrives, and a saved one is not run again."""

    jobs: int = 1
    executor: Executor | None = None
    journal: Journal | None = None
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None
    resumed: int = field(default=0, init=False)  # answers that came from the journal

    def __post_init__(self) -> None:
        if whole("jobs", self.jobs, most=MAX_JOBS) > 1 and self.executor is not None:
            raise InputError("give either jobs or an executor, not both")

    def run(self, stage: str, setting: object, tasks: Sequence[tuple[object, Work]]) -> list[bytes]:
        """The answer of each task. The setting and a task's label are JSON values that together determine it."""
        shared = digest([model_fingerprint(), stage, setting])
        keys = [digest([shared, label]) for label, _ in tasks]
        saved = self.journal.saved if self.journal else {}
        answers = {key: saved[key] for key in keys if key in saved}
        self.resumed += len(answers)
        waiting = {key: work for key, (_, work) in zip(keys, tasks, strict=True) if key not in answers}
        total = len(answers) + len(waiting)
        self.progress(stage, len(answers), total)
        for key, answer in self._answers(waiting):
            if self.journal:
                self.journal.add(key, answer)
            answers[key] = answer
            self.progress(stage, len(answers), total)
        return [answers[key] for key in keys]

    def _answers(self, waiting: dict[str, Work]) -> Iterator[tuple[str, bytes]]:
        if self.executor is not None:
            yield from _spread(self.executor, waiting)
        elif self.jobs > 1 and len(waiting) > 1:
            yield from _in_processes(self.jobs, waiting)
        else:
            yield from ((key, work()) for key, work in waiting.items())


def _spread(executor: Executor, waiting: Mapping[str, Work]) -> Iterator[tuple[str, bytes]]:
    """Answers as they come. If a task fails, the others' answers are still given before its error is raised."""
    futures = {}
    failure: BaseException | None = None
    try:
        for key, work in waiting.items():
            futures[executor.submit(_on_worker, model_fingerprint(), work)] = key
        for future in as_completed(futures):
            if error := CancelledError() if future.cancelled() else future.exception():
                failure = failure or error
            else:
                yield futures[future], future.result()
    finally:
        for future in futures:
            future.cancel()
    if failure:
        raise failure


def _on_worker(fingerprint: str, work: Work) -> bytes:
    if fingerprint != model_fingerprint():
        raise InputError("a worker has another version of tileproof; install the same one everywhere")
    return work()


def _in_processes(jobs: int, waiting: dict[str, Work]) -> Iterator[tuple[str, bytes]]:
    """A pool is lost with any one of its workers, so a new pool takes over what is left."""
    fruitless = 0
    while waiting:
        pool = ProcessPoolExecutor(min(jobs, len(waiting)), multiprocessing.get_context("spawn"), _follow_parent)
        try:
            for key, answer in _spread(pool, dict(waiting)):
                fruitless = 0
                del waiting[key]
                yield key, answer
        except BrokenExecutor:
            if (fruitless := fruitless + 1) == _FRUITLESS_POOLS:
                raise InputError(
                    "the worker processes keep dying; try fewer jobs, and in a script start the run under "
                    "`if __name__ == '__main__':`"
                ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
