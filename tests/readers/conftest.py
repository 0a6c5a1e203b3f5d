import json

import pytest

from tests.readers.support import read_files


@pytest.fixture
def reading(tmp_path):
    """Writes bytes, text or a JSON value to a file, and reads it."""

    def read(content, name="data.json", **settings):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_files(path, **settings)

    return read
