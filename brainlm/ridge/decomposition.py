"""The one eigendecomposition that serves every penalty and every fold."""

from dataclasses import dataclass

import torch
from torch import Tensor

from brainlm.ridge.products import lower_gram, matmul

# Beyond this ratio of the largest to the smallest penalised eigenvalue, float32 is off by over 1%.
MAX_FLOAT32_CONDITION = 1e5


@dataclass(frozen=True)
class Decomposition:
    """A design whose hat matrix is ``H(alpha) = Q Q' + U diag(norms / (eigenvalues + alpha)) U'``.

    Attributes
    ----------
    fixed_basis : Q, (n_samples, n_independent), orthonormal over the unpenalised columns.
    components : U, (n_samples, n_components), orthogonal to Q.
    eigenvalues, norms : (n_components,), float64.
    loadings : (n_features, n_components); weights are ``loadings @ (U' y / (eigenvalues + alpha))``.
        If `complete` it is (n_features, n_samples), and ``loadings @ U`` takes its place.
    fixed_inverse : (n_fixed, n_samples) pseudo-inverse of the unpenalised columns.
    overlap : (n_fixed, n_features) regression of the features on the unpenalised columns.
    complete : whether Q and U together are an orthonormal basis of all samples.
    """

    fixed_basis: Tensor
    components: Tensor
    eigenvalues: Tensor
    norms: Tensor
    loadings: Tensor
    fixed_inverse: Tensor
    overlap: Tensor
    complete: bool


def decompose(features: Tensor, fixed: Tensor, smallest_alpha: float, n_held_out: int) -> Decomposition:
    """Decomposes (n_samples, n_features) penalised columns beside (n_samples, n_fixed) unpenalised ones.

    Works in the dtype of `features`, or in float64 where float32 could not resolve `smallest_alpha`.
    """
    n_samples, n_features = features.shape
    basis, inverse = (part.to(features.dtype) for part in _orthonormalise(fixed))
    overlap = matmul(inverse, features)
    residual = torch.addmm(features, fixed.to(features.dtype), overlap, alpha=-1)
    # Where a fold can interpolate its training rows, I - H is tiny, and only a complete basis resolves it.
    complete = n_samples - n_held_out <= 1.1 * (n_features + basis.shape[1])
    if complete:
        kernel = lower_gram(residual)
        # The unpenalised directions get a negative eigenvalue, which sets them apart from the other zeros.
        kernel.addmm_(basis, basis.T, alpha=-(float(kernel.diagonal().mean()) or 1.0))
        eigenvalues, vectors = torch.linalg.eigh(kernel)
        eigenvalues, vectors = eigenvalues[basis.shape[1] :], vectors[:, basis.shape[1] :]
    else:
        eigenvalues, vectors = torch.linalg.eigh(lower_gram(residual.T))
    eigenvalues = eigenvalues.double().clamp(min=0)
    penalised = eigenvalues + smallest_alpha
    if features.dtype == torch.float32 and (penalised[-1:] > MAX_FLOAT32_CONDITION * penalised[:1]).any():
        del residual, vectors
        return decompose(features.double(), fixed, smallest_alpha, n_held_out)
    if complete:
        components, norms, loadings = vectors.contiguous(), eigenvalues, residual.T
    else:
        # Scaling by the penalised eigenvalues never divides by zero, however redundant the features.
        scale, norms = penalised.sqrt().to(features.dtype), penalised
        components, loadings = residual, (vectors * scale).contiguous()
        vectors /= scale
        # In place, since a tall design is by far the largest array of a fit.
        for rows in components.split(2048):
            rows.copy_(matmul(rows, vectors))
    return Decomposition(basis, components, eigenvalues, norms, loadings, inverse, overlap, complete)


def _orthonormalise(columns: Tensor) -> tuple[Tensor, Tensor]:
    """An orthonormal basis of possibly redundant columns, and their pseudo-inverse."""
    columns = columns.double()
    lengths = columns.norm(dim=0) + ~columns.any(dim=0)  # A column of zeros gets a weight of 0.
    left, singular, right = torch.linalg.svd(columns / lengths, full_matrices=False)
    kept = singular > 1e-5
    return left[:, kept], (right[kept].T / singular[kept] / lengths[:, None]) @ left[:, kept].T
