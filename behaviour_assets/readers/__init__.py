"""Bytes in, canonical spans and scores out. No storage and no Dagster."""
