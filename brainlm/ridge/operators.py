"""The blocks of ``M = I - H`` and their inverses, for every penalty at once."""

from collections.abc import Callable
from itertools import accumulate, pairwise, starmap
from typing import Literal

import torch
from torch import Tensor

from brainlm.ridge.decomposition import Decomposition
from brainlm.ridge.products import batched_matmul, matmul

_KEPT_OPERATOR_BYTES = 2**30
# Narrower spans of the spectrum need fewer products each, but more terms must then be mixed.
_SPAN = 384

Keep = Literal["nothing", "blocks", "pairs"]


class Operators:
    """Those of one design.

    Parameters
    ----------
    blocks : the rows of each block.
    alphas : (n_alphas, 1) penalties, in float64.
    keep : the operators that are worth their memory: "blocks" if one batch of targets is scored and then
        predicted, and "pairs" too if those serve more than once.
    nuisance : whether nuisance signals are among the unpenalised columns.
    """

    def __init__(
        self, parts: Decomposition, blocks: list[slice], alphas: Tensor, keep: Keep, nuisance: bool
    ) -> None:
        self._parts, self._blocks, self._keep, self._nuisance = parts, blocks, keep, nuisance
        dtype, shrinkage = parts.components.dtype, parts.norms / (parts.eigenvalues + alphas)
        # M = level * (I - Q Q') + U diag(factors) U'. The rows of `factors` are so alike that a few
        # products serve all penalties.
        level, factors, limit = torch.ones_like(alphas), -shrinkage, torch.ones_like(alphas)
        if parts.complete:
            remainder = alphas / (parts.eigenvalues + alphas)
            level = remainder.mean(dim=1, keepdim=True)
            factors, limit = remainder - level, remainder / 100
        precision = 1e-4 if dtype == torch.float32 else 1e-11
        spread = factors.abs().amax(dim=1, keepdim=True) if factors.numel() else level
        tolerance = torch.minimum(precision * spread, limit).expand_as(factors)
        # Within a narrow span of eigenvalues the rank is lower still.
        decades = (parts.eigenvalues + alphas.min()).log10().floor().unique_consecutive(return_counts=True)[1]
        widths = [len(span) for n in decades.tolist() for span in torch.arange(n).chunk(-(-n // _SPAN))]
        mixtures, self._bases = [level], []
        for span in starmap(slice, pairwise(accumulate(widths, initial=0))):
            mixture, basis = _low_rank(factors[:, span], tolerance[:, span])
            mixtures.append(mixture)
            self._bases.append((span, basis.to(dtype).contiguous()))
        self._mixture = torch.cat(mixtures, dim=1).to(dtype)
        self._kept_operators: dict[object, tuple[Tensor, ...]] = {}
        self._kept_bytes = 0
        self._terms = self._mixture.new_empty(0)

    def apply(self, block: slice, projected: Tensor, clear: Tensor) -> Tensor:
        """The block's rows of ``M Z`` for every penalty, (n_alphas, n_rows, n_columns).

        `projected` is ``U' Z``, and `clear` is the block's rows of ``(I - Q Q') Z``.
        """
        components, n_terms = self._parts.components[block], self._mixture.shape[1]
        # One buffer serves every block: a fresh one costs as much to page in as to fill.
        if len(self._terms) < n_terms * clear.numel():
            self._terms = clear.new_empty(n_terms * clear.numel())
        terms = self._terms[: n_terms * clear.numel()].view(n_terms, *clear.shape)
        terms[0] = clear
        places = terms[1:].split([len(basis) for _, basis in self._bases])
        for (span, basis), place in zip(self._bases, places, strict=True):
            scaled = (basis[:, None] * components[:, span]).flatten(0, 1)
            place.copy_(matmul(scaled, projected[span]).view_as(place))
        return (self._mixture @ terms.flatten(1)).view(-1, *clear.shape)

    def _between(self, a: int, b: int) -> Tensor:
        """``M_AB`` for every penalty: (n_alphas, n_rows of a, n_rows of b)."""
        rows, columns, basis = self._blocks[a], self._blocks[b], self._parts.fixed_basis
        clear = -basis[rows] @ basis[columns].T
        if a == b:
            # A nuisance signal can lie almost wholly within the block; the excess keeps M invertible.
            # Rounding errors grow as it shrinks, and a larger one would shrink the signals that remain.
            clear.diagonal().add_(1 + 3e-11 * self._nuisance)
        return self.apply(rows, self._parts.components[columns].T, clear)

    def block_inverse(self, index: int) -> Tensor:
        """``inv(M_BB)`` for every penalty: (n_alphas, n_rows, n_rows)."""

        def invert() -> tuple[Tensor]:
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(self._between(index, index)))
            # It is symmetric, and its transpose has the layout that products want.
            return (inverse.mT.contiguous(),)

        return (invert() if self._keep == "nothing" else self._kept(index, invert))[0]

    def pair(self, a: int, b: int) -> tuple[Tensor, ...]:
        """The operators of `together`, for every penalty."""

        def build() -> tuple[Tensor, ...]:
            between = -self._between(a, b)
            to_a = batched_matmul(self.block_inverse(a), between)
            to_b = batched_matmul(self.block_inverse(b), between.mT)
            loop = -batched_matmul(to_b, to_a)
            loop.diagonal(dim1=1, dim2=2).add_(1)
            return to_a, to_b, torch.linalg.inv(loop).contiguous()

        return self._kept((a, b), build) if self._keep == "pairs" else build()

    def _kept(self, key: object, build: Callable[[], tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
        """Operators do not depend on the targets, so they serve every batch while memory allows."""
        if key in self._kept_operators:
            return self._kept_operators[key]
        operators = build()
        size = sum(operator.nbytes for operator in operators)
        if self._kept_bytes + size <= _KEPT_OPERATOR_BYTES:
            self._kept_operators[key] = operators
            self._kept_bytes += size
        return operators


def together(a: Tensor, b: Tensor, to_a: Tensor, to_b: Tensor, coupling: Tensor) -> tuple[Tensor, Tensor]:
    """The residuals r of two blocks left out together, from those of each left out alone.

    r_a = a + to_a r_b, and r_b = b + to_b r_a, which is ``coupling (b + to_b a)``.
    """
    on_b = matmul(coupling, matmul(to_b, a).add_(b))
    return matmul(to_a, on_b).add_(a), on_b


def _low_rank(rows: Tensor, tolerance: Tensor) -> tuple[Tensor, Tensor]:
    """The thinnest `mixture` (n_rows, rank) and `basis` (rank, n_columns) whose product is `rows`.

    No entry is off by more than its `tolerance`, which broadcasts against `rows`.
    """
    scale = rows.norm(dim=1, keepdim=True).clamp(min=1e-300)
    left, singular, right = torch.linalg.svd(rows / scale, full_matrices=False)
    mixture = left * singular * scale
    for rank in range(1, len(singular)):
        if ((mixture[:, :rank] @ right[:rank] - rows).abs() <= tolerance).all():
            return mixture[:, :rank], right[:rank]
    return mixture, right
