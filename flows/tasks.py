"""Each step of the pipeline as a Prefect task."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from prefect import State, Task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import TerminationSignal
from prefect.states import Cancelled, Failed

from curation.errors import GateError, InputError
from curation.flows.progress import shown_in_ui

Result = TypeVar("Result")
SECONDS_BEFORE_RETRIES = (5, 60, 300)
LASTING = (InputError, GateError)
"""Faults that trying again cannot fix."""


class Tasks:
    """A `Runner`. Work and results bypass Prefect, which would walk, hash or store them."""

    def __init__(self, delays: Sequence[float] = SECONDS_BEFORE_RETRIES) -> None:
        self._delays = list(delays)
        self._last: list[State] = []
        self.failed = False
        """Whether the last step failed for good."""

    def __call__(self, name: str, work: Callable[[], Result], /) -> Result:
        results: list[Result] = []
        refusals: list[BaseException] = []

        def step() -> State | None:
            try:
                with shown_in_ui():
                    results.append(work())
            except LASTING as error:
                # As a state, it shows as a message with no traceback.
                refusals.append(error)
                return Failed(message=str(error))
            except TerminationSignal as signal:
                # Prefect would call the task crashed. The flow gets the signal, and knows why.
                refusals.append(signal)
                return Cancelled(message="The run was stopped.")
            return None

        task = Task(
            step,
            name=name,
            task_run_name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(self._delays),
            retry_delay_seconds=self._delays,
            retry_condition_fn=lambda *_: not refusals,
        )
        state = task(return_state=True, wait_for=self._last)
        self.failed = not state.is_completed()
        if refusals:
            raise refusals[0]
        state.result()  # Raises what the last attempt raised.
        self._last = [state]
        return results[-1]
