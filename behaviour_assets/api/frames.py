"""Frames as users receive them."""

import pandas as pd


def with_times(frame: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """Turns columns of nanoseconds into timestamps in UTC."""
    return frame.assign(**{name: pd.to_datetime(frame[name].astype("Int64"), unit="ns", utc=True) for name in columns})
