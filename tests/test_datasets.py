import functools
import pickle
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from benchmarks import data
from graphspec import datasets


@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_original_files_match_the_converted_copies(name):
    found, copy = (
        datasets.planetoid(name, data.path_of("planetoid")),
        np.load(data.path_of(f"{name}.npz")),
    )
    assert (data.stored(name) != found.A).nnz == (data.stored(name, "attr") != found.X).nnz == 0
    for array, key in zip(found[2:], ["labels", "train_idx", "val_idx", "test_idx"]):
        assert_array_equal(array, np.sort(copy[key]) if key == "test_idx" else copy[key])


def copy_of_cora(folder):
    folder.mkdir()
    for file in data.path_of("planetoid").glob("ind.cora.*"):
        shutil.copyfile(file, folder / file.name)
    return folder


def test_download_is_checked_and_cached(tmp_path, monkeypatch):
    served = copy_of_cora(tmp_path / "served")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets, "_SOURCE", f"http://127.0.0.1:{server.server_port}/")
        assert datasets.planetoid("Cora", cache=tmp_path / "cache").A.nnz == 10_556
        (served / "ind.cora.y").write_bytes(b"changed")
        with pytest.raises(ValueError, match="SHA256"):
            datasets.planetoid("cora", cache=tmp_path / "other")
        server.shutdown()
    assert datasets.planetoid("cora", cache=tmp_path / "cache").A.nnz == 10_556


def test_a_pickle_cannot_name_other_code(tmp_path):
    folder = copy_of_cora(tmp_path / "files")
    (folder / "ind.cora.graph").write_bytes(pickle.dumps(print))
    with pytest.raises(ValueError, match=r"refers to builtins\.print"):
        datasets.planetoid("cora", folder)
