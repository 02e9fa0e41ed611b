"""Prefect: wiring, schedules and artifacts. The order of the steps is in `curation.pipeline`."""
