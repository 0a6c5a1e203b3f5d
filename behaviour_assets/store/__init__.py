"""Delta tables under one manifest, and the lock that guards them. No Dagster."""
