"""What runs each named step: plainly, or as a Prefect task."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

Result = TypeVar("Result")


class Runner(Protocol):
    """Runs one named step. The flow's makes it a task. A step that failed may be run again."""

    def __call__(self, name: str, work: Callable[[], Result], /) -> Result: ...


def directly(name: str, work: Callable[[], Result], /) -> Result:
    return work()


@dataclass
class Timed:
    """A runner that notes the seconds of each step."""

    runner: Runner
    seconds: dict[str, float] = field(default_factory=dict)
    suffix: str = ""

    def __call__(self, name: str, work: Callable[[], Result], /) -> Result:
        started = time.perf_counter()
        result = self.runner(name + self.suffix, work)
        before = self.seconds.get(name + self.suffix, 0)
        self.seconds[name + self.suffix] = round(before + time.perf_counter() - started, 3)
        return result
