"""The trace and the diagonal of A = g(L) from a few plain probes, if g is gentle.

For random signs z, entry i of z ∘ Az has the mean aᵢᵢ and the variance Σⱼ aᵢⱼ² over j ≠ i. Their
sum has twice the sum of those variances. That is itself a sum over all the nodes, so a few probes
are enough to know it.
"""

import math

import numpy as np

from .._backend import Array, Floats, from_gpu
from .._errors import Refusal
from .._filters import Filter
from .._filters.methods import prepare
from .._filters.sampling import Response
from .._operators.core import Operator

WIDTH, WIDEST = 8, 32  # probes at once
FEWEST_FOR_A_DIAGONAL = 24  # since each of its entries needs a standard error of its own
FILTER_SHARE = 1 / 300  # of the goal. It is enough while the mean of g is over 1% of its peak.
GENTLE = 0.005  # seconds: a filter that is no short polynomial may take so long
# A few probes can miss a direction in which A is large. So many are allowed for, at g's peak.
HIDDEN_DIRECTIONS = 2
NUMBERS_AT_ONCE = 1 << 23


def by_plain_probes(
    L: Operator,
    bank: list[Response],
    goal: float,
    is_trace: bool,
    rng: np.random.Generator,
    most: int,
) -> tuple[Array, Floats] | None:
    """The results and their standard errors, with a row for each band.

    It is None if the bank is not gentle, or as soon as it foresees more probes than `most`.
    """
    n, xp = L.matrix.n, L.backend.xp
    most_widths = min(max(1, NUMBERS_AT_ONCE // (len(bank) * n * WIDTH)), WIDEST // WIDTH)
    try:
        form, plan = prepare(bank, L, FILTER_SHARE * goal, columns=WIDTH, budget=GENTLE)
    except Refusal:
        return None
    peaks = form.certificate.ceilings[:, None]
    if not ((peaks > 0) & (peaks < np.inf)).all():
        return None
    # All that follows is in units of each band's peak, so that squares neither overflow nor vanish.
    units = xp.asarray(peaks[..., None])
    H = Filter(form, plan, True, L)
    bias = form.certificate.errors[:, None] * (n if is_trace else 1)

    sums, squares = xp.zeros((len(bank), n), H.dtype), xp.zeros((len(bank), n))
    count, needed = 0, WIDTH if is_trace else FEWEST_FOR_A_DIAGONAL
    while needed <= most:
        while count < needed:
            width = WIDTH * min(math.ceil((needed - count) / WIDTH), most_widths)
            signs = xp.asarray(random_signs(rng, n, width))
            image = H @ signs
            image /= units
            sums += xp.einsum("kij,ij->ki", image, signs)
            squares += xp.einsum("kij,kij->ki", image, image.conj()).real
            count += width
        means = from_gpu(sums) / count
        variances = np.maximum(from_gpu(squares) - count * abs(means) ** 2, 0) / (count - 1)
        if is_trace:
            means = means.sum(axis=1, keepdims=True)
            variances = 2 * (variances.sum(axis=1, keepdims=True) + HIDDEN_DIRECTIONS)

        room = goal**2 * (abs(means) ** 2).sum(axis=1) - means.shape[1] * bias[:, 0] ** 2
        if not (room > 0).all():
            return None
        needed = math.ceil((variances.sum(axis=1) / room).max())
        if needed <= count:
            with np.errstate(over="ignore"):  # the caller checks
                return peaks * means, peaks * np.sqrt(variances / count + bias**2)
    return None


def random_signs(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    bits = np.unpackbits(np.frombuffer(rng.bytes(-(-rows * columns // 8)), np.uint8))
    signs = 2 * bits[: rows * columns].view(np.int8) - 1
    return signs.astype(np.float64).reshape(rows, columns)
