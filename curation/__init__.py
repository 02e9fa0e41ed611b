"""Curate synthetic face-recognition training sets."""

from curation import telemetry

telemetry.switch_off()
