"""What is saved or pickled comes back with the same results and names."""

import json
import pickle
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs

from .oracles import ROOT, dense_filter, dense_laplacian, host, noise, path, ring, run_python

R = gs.responses
NAMES = ["a", 7, (1, ("x", 2)), 2.5, "é", *range(100, 125)]
A = ring(30, np.arange(1.0, 31))


def operators():
    named = gs.io.LabelledGraph(sp.csr_array(A), np.fromiter(NAMES, object))
    signs = ring(30, np.where(np.arange(30) % 7, 1.0, -1.0))
    corners = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 2.0]])
    return {
        "combinatorial": gs.laplacian(named),
        "normalized": gs.laplacian(A, "normalized"),
        "random_walk": gs.laplacian(named, "random_walk"),
        "mass": gs.laplacian(A, mass=np.arange(1.0, 31)),
        "signed": gs.laplacian(signs, signed=True),
        "magnetic": gs.magnetic_laplacian(sp.triu(A), 0.1),
        "propagator": gs.propagator(A),
        "general": gs.operator(A + 70 * sp.eye_array(30)),
        "mesh": gs.mesh_laplacian(corners, [[0, 1, 2], [0, 3, 1], [0, 2, 3], [1, 3, 2]]),
    }


def things():
    """Every kind of operator, with every kind of filter and basis on it."""
    for name, L in operators().items():
        yield name, L
        yield f"{name} transposed", L.T
        for method in "chebyshev", "rational", "exact":
            H = gs.prepare_filter(lambda lam: 1 / (2 + lam), L, method=method)
            yield f"{name} {method}", H
            yield f"{name} {method} adjoint", H.H
        yield f"{name} bank", gs.prepare_filter([R.heat(0.1), lambda lam: 1j * lam], L)
        yield f"{name} basis", (basis := gs.eigenbasis(L, 3, whole=True))
        yield f"{name} on a basis", gs.EigenFilter(R.heat(0.1), basis)
    pieces = gs.laplacian(sp.block_diag([path(3 + k % 4) for k in range(700)]))
    yield "components", gs.prepare_filter(lambda lam: lam < 1.1, pieces)
    long = gs.laplacian(path(3000))
    yield "mixed", gs.prepare_filter([R.power(-1), lambda lam: lam < 2e-5, R.heat(1)], long)


def result_of(thing):
    if isinstance(thing, gs.Eigenbasis):
        return thing.inverse_transform(thing.transform(noise(len(thing.vectors))))
    return thing @ noise(thing.shape[1])


def description(thing):
    return repr(thing), thing._space.names


def test_every_kind_comes_back_in_a_new_process(tmp_path):
    made = dict(things())
    assert {"mixed", "rational", "chebyshev"} <= {getattr(H, "method", "") for H in made.values()}
    for name, thing in made.items():
        gs.save(tmp_path / name, thing)
    run_python(f"""
        import pathlib, pickle, graphspec as gs
        from tests.test_saving import description, result_of
        folder = pathlib.Path({str(tmp_path)!r})
        loaded = {{file.name: gs.load(file) for file in folder.iterdir()}}
        found = {{name: (result_of(each), description(each)) for name, each in loaded.items()}}
        (folder / "found").write_bytes(pickle.dumps(found))
    """)
    found = pickle.loads((tmp_path / "found").read_bytes())
    for name, thing in made.items():
        expected, again = result_of(thing), pickle.loads(pickle.dumps(thing))
        for result, words in found[name], (result_of(again), description(again)):
            assert_allclose(result, expected, rtol=0, atol=1e-9 * abs(expected).max(), err_msg=name)
            if " at 0x" not in words[0]:
                assert words == description(thing)
    assert gs.load(tmp_path / "random_walk basis").nodes.tolist() == NAMES


def test_every_kind_loads_on_the_gpu(tmp_path, cupy):
    for name, thing in things():
        gs.save(file := tmp_path / "thing.npz", thing)
        on_gpu, expected = gs.load(file, device="cuda"), result_of(thing)
        assert on_gpu._space.backend.name == "cuda"
        gs.save(file, on_gpu)
        for each in on_gpu, gs.load(file):
            tol = 2e-6 * abs(expected).max()
            assert_allclose(host(result_of(each)), expected, rtol=0, atol=tol, err_msg=name)


def test_a_file_names_no_class_of_ours_and_holds_no_pickle(tmp_path):
    for _, thing in things():
        gs.save(file := tmp_path / "thing.npz", thing)
        with np.load(file, allow_pickle=False) as archive:
            assert "graphspec._" not in str(dict(archive)["header"])
        assert pickle.dumps(thing).count(b"graphspec._") == 1  # the function that opens it


def test_a_model(tmp_path):
    model = gs.nn.NodeClassifier(rng=0).fit(
        A, None, np.where(np.arange(30) % 10, -1, [0, 1] * 15) + (np.arange(30) == 10)
    )
    gs.save(tmp_path / "model.npz", model)
    assert_array_equal(gs.load(tmp_path / "model.npz").predict(A), model.predict())


def test_the_first_version_of_the_format():
    W = gs.load(ROOT / "tests" / "saved" / "format-1-filter.npz")
    basis = gs.load(ROOT / "tests" / "saved" / "format-1-basis.npz")
    M, x = dense_laplacian(path(9)), noise(9)
    for band, g in zip(W @ x, [R.heat(1), R.tikhonov(50)]):
        assert_allclose(band, dense_filter(g, M, x), atol=1e-5)
    assert_allclose(M @ basis.vectors, basis.vectors * basis.values, atol=1e-8)
    assert basis.nodes.tolist() == [*"abcdefghi"]
    for name in "chebyshev", "rational", "exact":
        H = gs.load(ROOT / "tests" / "saved" / f"format-1-{name}.npz")
        assert_allclose(H @ x, dense_filter(R.tikhonov(2), M, x), atol=1e-5)


def test_a_file_that_is_cut_short_or_newer_is_an_error(tmp_path):
    gs.save(file := tmp_path / "L.npz", gs.laplacian(A))
    whole, arrays = file.read_bytes(), dict(np.load(file))
    for size in range(2, len(whole), 97):
        file.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="cut short"):
            gs.load(file)
    newer = json.dumps(json.loads(str(arrays["header"])) | {"version": 99})
    np.savez(file, **arrays | {"header": newer})
    with pytest.raises(ValueError, match=r"version 99.*upgrade graphspec"):
        gs.load(file)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    gs.save(file := tmp_path / "L.npz", gs.laplacian(A))
    old = file.read_bytes()

    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    odd = gs.io.LabelledGraph(sp.csr_array(path(2)), np.array([frozenset([1]), None]))
    with pytest.raises(TypeError, match="node name"):
        gs.save(file, gs.laplacian(odd))
    monkeypatch.setattr(zipfile._ZipWriteFile, "write", disk_full)
    with pytest.raises(OSError, match="No space"):
        gs.save(file, gs.laplacian(path(3)))
    assert (file.read_bytes(), [*tmp_path.iterdir()]) == (old, [file])


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
def test_a_slice_of_a_basis_is_a_basis(kind, device):
    L, x = gs.laplacian(path(60), kind, device=device), noise(60)
    large, small = gs.eigenbasis(L, 12), gs.eigenbasis(L, 5)
    assert_allclose(large[:5].values, small.values, atol=1e-8)
    ours, theirs = (gs.EigenFilter(R.heat(90), basis) for basis in (large[:5], small))
    assert_allclose(host(ours @ x), host(theirs @ x), atol=1e-6)
    whole = host(gs.apply_filter(R.heat(90), L, x))
    for part in large[:5], large[2:], large[3:3]:
        H = gs.EigenFilter(R.heat(90), part)
        assert np.linalg.norm(host(H @ x) - whole) <= H.error_bound * np.linalg.norm(x)
    on_a_ring = gs.eigenbasis(gs.laplacian(ring(20), device=device), 5)
    assert [on_a_ring[:k].cut for k in (1, 2, 3)] == [False, True, False]
