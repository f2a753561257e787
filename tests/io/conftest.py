import pytest

from graphspec import io


@pytest.fixture
def read(tmp_path):
    def read(content, name="graph.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return io.read_graph(tmp_path / name, **options)

    return read
