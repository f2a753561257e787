import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

import graphspec as gs
from graphspec import nn

from ..oracles import noise


def test_loss_reads_only_the_mask_and_survives_huge_logits():
    logits, labels = 1e4 * noise(5, 3), np.array([2, -1, 0, 99, 1])
    for mask in [0, 2], np.array([True, False, True, False, False]):
        loss, gradient = nn.softmax_cross_entropy(logits, labels, mask)
        assert loss == pytest.approx(-log_softmax(logits, axis=1)[[0, 2], [2, 0]].mean())
        assert not gradient[[1, 3, 4]].any()
    with pytest.raises(ValueError, match="from 0 to 2"):
        nn.softmax_cross_entropy(logits, labels)


@pytest.mark.parametrize(("name", "options"), [("Adam", {}), ("SGD", {"momentum": 0.8})])
def test_optimizers_agree_with_pytorch(name, options):
    torch = pytest.importorskip("torch")
    params = {"a": noise(3, 2), "b": noise(4)}
    tensors = {key: torch.tensor(value) for key, value in params.items()}
    ours = getattr(nn, name)(params, 0.1, weight_decay={"a": 0.3}, **options)
    groups = [{"params": [tensors["a"]], "weight_decay": 0.3}, {"params": [tensors["b"]]}]
    theirs = getattr(torch.optim, name)(groups, 0.1, **options)
    for step in range(5):
        grads = {key: noise(*value.shape, seed=step + 1) for key, value in params.items()}
        for key, tensor in tensors.items():
            tensor.grad = torch.tensor(grads[key])
        ours.step(grads)
        theirs.step()
    for key, value in params.items():
        assert_allclose(value, tensors[key], atol=1e-12)
    assert ours.penalty() == pytest.approx(0.15 * (params["a"] ** 2).sum())


def test_unknown_parameter_name():
    with pytest.raises(ValueError, match="the parameters are"):
        nn.Adam({"weight": noise(2)}, weight_decay={"wieght": 1})


def least_squares(lr, **options):
    net, x = nn.Dense(2, 1, rng=0), noise(20, 2)
    batch = x, lambda y: (((y - x[:, :1]) ** 2).mean(), (y - x[:, :1]) / 10)
    return net, nn.train(net, nn.SGD(net.params, lr), lambda: [batch], **options)


def test_early_stopping_restores_the_best_epoch():
    losses = iter([5, 3, 4, 4, 4, 0])
    net, history = least_squares(
        0.01,
        epochs=99,
        validate=lambda: {"val_loss": next(losses)},
        stop=nn.no_progress(3),
        keep_best=lambda history: history["val_loss"][-1],
    )
    assert history["val_loss"] == [5, 3, 4, 4, 4]
    assert_array_equal(net.params["weight"], least_squares(0.01, epochs=2)[0].params["weight"])


def test_kipfs_stopping_rule():
    stop = nn.above_recent_mean(2)
    assert not stop({"val_loss": [1, 2, 3]})
    assert not stop({"val_loss": [9, 5, 3, 4]})
    assert stop({"val_loss": [9, 5, 3, 4.1]})


def test_divergence_is_an_error():
    with pytest.raises(gs.ConvergenceError, match="learning rate"):
        least_squares(1e3, epochs=500)


@pytest.mark.parametrize("rule", [nn.no_progress, nn.above_recent_mean])
def test_stopping_on_a_figure_that_is_never_measured_is_an_error(rule):
    net = nn.Dense(2, 2, rng=0)
    batch = np.eye(2), lambda logits: nn.softmax_cross_entropy(logits, [0, 1])
    with pytest.raises(ValueError, match="needs the figure 'val_loss'"):
        nn.train(net, nn.Adam(net.params), lambda: [batch], epochs=2, stop=rule(3))


def test_plain_numbers_serve_as_arrays():
    params = {"w": np.array(1.0)}
    nn.Adam(params, 0.1).step({"w": np.array(3.0)})
    assert_allclose(params["w"], 0.9)  # Adam's first step is the rate
    assert_allclose(nn.softmax([[2, 2]]), [[0.5, 0.5]])
    assert_allclose(nn.softmax_cross_entropy(np.array([[2, 2]]), [0])[0], np.log(2))
    assert_allclose(nn.Residual(nn.ReLU())([[-1, 2]]), [[-1, 4]])
