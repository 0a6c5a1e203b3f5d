"""Dagster assets, jobs and sensors: thin fronts over the API."""
