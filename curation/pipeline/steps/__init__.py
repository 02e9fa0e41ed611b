"""The steps of a run, one file each. `pipeline.curate` has their order."""
