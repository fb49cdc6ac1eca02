"""Judging a user's claims in a process of their own. SymPy's time and memory cannot be bounded from inside."""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread
from typing import IO, Any

from derivations.finding import Finding
from derivations.sheet import Claim, Sheet
from opt_model.errors import InputError
from opt_model.hardware import Chip

READING_SECONDS = 30.0  # to build every formula of the file
CLAIM_SECONDS = 15.0
FILE_SECONDS = 120.0
MEMORY_BYTES = 1 << 30

_READY = "ready"


def judged_apart(sheet: Sheet, claims: Sequence[Claim], chip: Chip, steps: bool) -> list[Finding]:
    """A claim that outruns a limit is unsettled, and a new process goes on with the next."""
    findings: list[Finding] = []
    deadline = time.monotonic() + FILE_SECONDS
    while len(findings) < len(claims):
        cause = f"the file has used up its {FILE_SECONDS:g} s"
        if time.monotonic() < deadline:
            findings += _from_worker((sheet, claims[len(findings) :], chip, steps), deadline)
        if time.monotonic() < deadline:
            cause = f"it needs more than {CLAIM_SECONDS:g} s or {MEMORY_BYTES >> 20} MiB"
        findings += [_unjudged(sheet, claim, cause) for claim in claims[len(findings) :][:1]]
    return findings


def _unjudged(sheet: Sheet, claim: Claim, cause: str) -> Finding:
    return Finding(
        id=claim.id,
        document=sheet.title,
        section=claim.section,
        says=claim.wording,
        verdict="unsettled",
        stated=str(claim.stated) or "true",
        reason=f"Not judged: {cause}.",
    )


def _from_worker(job: tuple[Any, ...], deadline: float) -> Iterator[Finding]:
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-c", "from derivations.isolation import serve; serve()"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as worker:
        assert worker.stdin and worker.stdout
        answers: Queue[Any] = Queue()
        reader = Thread(target=_relay, args=(worker.stdout, answers))
        reader.start()
        try:
            with worker.stdin:
                pickle.dump(job, worker.stdin)
            if (first := _next(answers, READING_SECONDS)) != _READY:
                limits = f"{READING_SECONDS:g} s or {MEMORY_BYTES >> 20} MiB"
                raise first or InputError(f"its formulas are too large: building them needs more than {limits}")
            while answer := _next(answers, min(CLAIM_SECONDS, deadline - time.monotonic())):
                if isinstance(answer, InputError):
                    raise answer
                yield answer
        finally:
            worker.kill()
            reader.join()


def _next(answers: Queue[Any], seconds: float) -> Any:
    try:
        return answers.get(timeout=max(0, seconds))
    except Empty:
        return None


def _relay(stream: IO[bytes], answers: Queue[Any]) -> None:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            answers.put(pickle.load(stream))
    answers.put(None)


def serve() -> None:
    """The worker: one job from standard input, and each answer to standard output."""
    sheet, claims, chip, steps = pickle.load(sys.stdin.buffer)
    if sys.platform == "linux":
        import resource

        seconds = int(READING_SECONDS + FILE_SECONDS)  # so that it ends even if its parent was killed
        for limit, most in ((resource.RLIMIT_DATA, MEMORY_BYTES), (resource.RLIMIT_CPU, seconds)):
            with suppress(ValueError):  # the user's own limit is lower
                resource.setrlimit(limit, (most, most))
    from derivations.hearing import Hearing
    from derivations.judging import judge
    from derivations.scope import Scope

    def send(answer: object) -> None:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()

    try:
        scope = Scope(sheet, chip)
        scope.definitions(sheet.define)
        hearings = [Hearing(scope, claim) for claim in claims]
        send(_READY)
        for hearing in hearings:
            try:
                send(judge(hearing, steps))
            except (InputError, MemoryError):
                raise
            except Exception as error:  # SymPy has no one exception for a formula that it cannot handle
                send(_unjudged(sheet, hearing.claim, f"SymPy failed on it with {type(error).__name__}"))
    except InputError as error:
        send(error)
    except MemoryError:
        pass  # the parent reads silence as a limit
    except Exception as error:
        send(InputError(f"SymPy cannot build its formulas: {type(error).__name__}"))
