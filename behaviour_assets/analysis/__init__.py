"""Pure functions on frames, given the clock and the settings. No files and no Dagster."""
