"""What releases 0.1 and 0.2 pickled still opens, and gives the results that it gave then."""

import fractions
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from graphspec import _migration
from graphspec._backend.policy import Policy

from .oracles import ROOT

SAVED = ROOT / "tests" / "saved"


def signal_for(linear_map):
    return np.cos(np.arange(float(linear_map.shape[1])))


def test_operators_filters_and_a_basis():
    saved, x = gs.load(SAVED / "0.2.0.pickle"), np.cos(np.arange(12.0))
    for linear_map, expected in saved["maps"].values():
        assert_allclose(linear_map @ x, expected, atol=1e-12)
    H = gs.EigenFilter(gs.responses.heat(1), saved["basis"])
    assert_allclose(H @ x, saved["maps"]["truncated"][1])
    assert H.error_bound > 0.3
    signed = saved["maps"]["signed"][0]
    y = gs.interpolate(signed, x, np.arange(12) % 11 == 0)
    assert_allclose((signed @ y)[1:-1], 0, atol=1e-6)


def test_what_the_first_release_pickled():
    saved, x = gs.load(SAVED / "0.1.pickle"), np.cos(np.arange(12.0))
    for name, (linear_map, expected) in saved["maps"].items():
        for each in linear_map, pickle.loads(pickle.dumps(linear_map)):
            assert_allclose(each @ x, expected, atol=1e-12, err_msg=name)
    assert_allclose(saved["basis"].transform(x), saved["coefficients"], atol=1e-12)
    L, heat = (saved["maps"][name] for name in ("random_walk", "random_walk heat"))
    assert_allclose(gs.apply_filter(gs.responses.heat(2), L[0], x), heat[1], atol=1e-5)


def test_no_threshold_of_an_old_release_comes_back():
    L = gs.load(SAVED / "0.2.0.pickle")["maps"]["signed"][0]
    assert L.backend.policy == Policy()


def test_filters_with_masses_phases_and_transposes():
    saved = gs.load(SAVED / "0.2.0-filters.pickle")
    for name, (H, expected) in saved.items():
        again = pickle.loads(pickle.dumps(H))
        for linear_map in H, again:
            assert_allclose(linear_map @ signal_for(H), expected, atol=1e-12, err_msg=name)
    kinds = {name: type(saved[name][0]) for name in ("few", "inverted")}
    assert kinds == {"few": gs.EigenFilter, "inverted": gs.ChebyshevFilter}
    W = saved["inverted"][0]
    assert_allclose(W.solve(W @ signal_for(W)), signal_for(W), atol=1e-6)
    assert_array_equal(saved["given"][0].coefficients, [1, 2, 3])
    assert "chebyshev" in str(W.plan)


def test_any_other_file_is_refused(tmp_path):
    whole = (SAVED / "0.2.0.pickle").read_bytes()
    for content, cause in [
        (whole[: len(whole) // 2], "nor a whole pickle"),
        (b"", "nor a whole pickle"),
        (b"node,value\n", "nor a whole pickle"),
        (pickle.dumps(fractions.Fraction(1, 2)), "holds a fractions.Fraction"),
        (pickle.dumps(np.ones(2).sum), "asks for the attribute 'sum'"),
    ]:
        (path := tmp_path / "file").write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            gs.load(path)


def test_the_records_that_old_pickles_fill_by_position_keep_their_order():
    """To reorder one, give `_migration.py` a stand-in with the old order."""
    records = {kind.__name__: kind for kind in _migration._REPLACED.values()}
    for name, fields in {
        "Csr": "indptr indices data",
        "Design": "at_null parts scales tol",
        "Part": "bands base low high fraction allowed power whole norm",
        "Fraction": "shifts intervals coefficients errors",
        "Coordinates": "before after smallest size phases conjugates",
        "Space": "backend comm rows n coordinates entry",
        "Facts": "ends stated reaches_top null_vector attracts averages",
        "Context": "uncut known span tol weights doubts",
    }.items():
        assert " ".join(records[name]._fields).startswith(fields)
