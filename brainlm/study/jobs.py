"""The units of work of a study. Each can run in any process that sees the same files."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from brainlm.data.errors import InputError
from brainlm.study.ledger import Part


@dataclass(frozen=True)
class Failure:
    """Why a part of a study has no result. `bad_input` tells the user's fault from the machine's or ours."""

    part: str
    why: str
    bad_input: bool = False

    @classmethod
    def of(cls, part: str, error: BaseException) -> "Failure":
        bad_input = isinstance(error, InputError)
        return cls(part, str(error) if bad_input else f"{type(error).__name__}: {error}", bad_input)


class Job(Protocol):
    """Work that finishes some parts, or skips those that are done."""

    @property
    def parts(self) -> tuple[Part, ...]: ...

    def run(self) -> list[Failure]: ...


def attempt(job: Job) -> list[Failure]:
    """Runs a job, and turns whatever stops it into failures of its unfinished parts."""
    try:
        with ExitStack() as claims:
            for part in job.parts:
                claims.enter_context(part.claimed())
            return [] if job.parts and all(part.done for part in job.parts) else job.run()
    except Exception as error:
        return failures(job, error)


def failures(job: Job, error: BaseException) -> list[Failure]:
    return [Failure.of(part.name, error) for part in job.parts if not part.done]
