"""From verdicts to what a run's files say."""
