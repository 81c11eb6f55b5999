import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a new file, exactly as given, and return its path."""

    def write(content):
        path = tmp_path / f"file{len(list(tmp_path.iterdir()))}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
