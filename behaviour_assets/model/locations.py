"""Paths and object-store URLs, as Arrow file systems."""

import os
from functools import cache

import pyarrow as pa
from pyarrow import fs

from behaviour_assets.model.errors import BehaviourError

_LOCAL = fs.LocalFileSystem()


def locate(url: str) -> tuple[fs.FileSystem, str]:
    """The file system of a path or URL, and the path inside it."""
    scheme, is_url, path = url.partition("://")
    if not is_url or scheme == "file":
        return _LOCAL, os.path.abspath(os.path.expanduser(path or url))  # noqa: PTH100, PTH111
    if scheme == "s3":
        return _s3(os.getenv("AWS_ENDPOINT_URL"), os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")), path
    try:
        return tuple(fs.FileSystem.from_uri(url))
    except (pa.ArrowException, OSError):
        raise BehaviourError(f"cannot open a {scheme}:// URL; give a path, or an s3://, gs:// or abfs:// URL") from None


def is_remote(url: str) -> bool:
    return "://" in url and not url.startswith("file://")


@cache
def _s3(endpoint: str | None, region: str | None) -> fs.FileSystem:
    # Built by hand, since `from_uri` asks Amazon for the bucket's region even when the store is elsewhere.
    return fs.S3FileSystem(endpoint_override=endpoint, region=region or "us-east-1")
