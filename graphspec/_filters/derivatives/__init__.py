"""The derivative of a filter with respect to its matrix.

For a block u, and a block vⱼ for each band, the gradient of Σⱼ ⟨vⱼ, gⱼ(M) u⟩ with respect to the
symmetric M is a sum of outer products. Each method yields them one at a time, as pairs (a, b) that
stand for a bᵀ, so that a caller can keep just the entries that it needs.
"""
