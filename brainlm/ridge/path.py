"""Exact leave-one-block-out ridge for every penalty at once.

With ``M = I - H``, the residuals of block B under a model trained without it are ``inv(M_BB) (M Y)_B``.
The same identity with two blocks left out gives nested validation.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Literal

import torch
from torch import Tensor

from brainlm.data.errors import InputError
from brainlm.ridge.decomposition import decompose, low_rank
from brainlm.ridge.products import batched_matmul, matmul

# In nested validation, each held-out block's penalty is chosen on this many others, which keeps the cost
# linear in the number of blocks.
MAX_INNER_BLOCKS = 8
_KEPT_OPERATOR_BYTES = 2**30
# Narrower spans of the spectrum need fewer products each, but more terms must then be mixed.
_SPAN = 384
# Designs this small are solved in float64, which then costs nothing that matters.
_FLOAT64_SIZE = 2**19


def block_slices(sizes: Sequence[int]) -> list[slice]:
    """The rows of consecutive blocks with these sizes."""
    return [slice(*edges) for edges in pairwise(accumulate(sizes, initial=0))]


def inner_pairs(n_blocks: int) -> list[tuple[int, int]]:
    """The pairs of blocks that validate each other while the other is held out."""
    reach = MAX_INNER_BLOCKS // 2
    return [
        (a, b)
        for a in range(n_blocks)
        for b in range(a + 1, n_blocks)
        if min(b - a, n_blocks - b + a) <= reach
    ]


class RidgePath:
    """One design, ready to be fitted to any number of targets.

    Parameters
    ----------
    features : (n_samples, n_features) penalised columns, whose rows are ordered by block.
    fixed : (n_samples, n_fixed) unpenalised columns, such as the intercept.
    sizes : the number of rows in each block.
    alphas : (n_alphas,) positive penalties.
    nested : whether `losses` also gives, for each block, the losses without it.
    n_nuisance : the first so many of `fixed` are orthonormal nuisance signals that span several blocks.
        They are refitted in every fold, and errors and predictions leave them out. Removing them once
        beforehand would not do: it ties each block to the others, which a model can learn from noise.
    keep : the operators that are worth their memory: "blocks" if one batch of targets is scored and then
        predicted, and "pairs" too if there are more batches.

    Methods take `targets` of shape (n_samples, n_targets), and a `choice` of positions in `alphas`.
    """

    def __init__(
        self,
        features: Tensor,
        fixed: Tensor,
        sizes: Sequence[int],
        alphas: Tensor,
        nested: bool = False,
        n_nuisance: int = 0,
        keep: Literal["nothing", "blocks", "pairs"] = "pairs",
    ) -> None:
        if features.numel() <= _FLOAT64_SIZE or n_nuisance:
            features = features.double()
        self.nested, self._keep = nested, keep
        self.rows = block_slices(sizes)
        features, fixed, self._rotations = _compress(features, fixed.to(features.dtype), self.rows)
        width = features.shape[1] + fixed.shape[1]
        sizes = [size if turn is None else width for size, turn in zip(sizes, self._rotations, strict=True)]
        self._blocks = block_slices(sizes)
        self._parts = parts = decompose(features, fixed, float(alphas.min()), (1 + nested) * max(sizes))
        self.dtype = parts.components.dtype
        self._pairs = inner_pairs(len(sizes)) if nested else []
        self._nuisance = fixed[:, :n_nuisance].to(self.dtype)
        if not n_nuisance:
            self._require_estimable()

        alphas = alphas.to(parts.eigenvalues)[:, None]
        self._inverse_eigenvalues = (1 / (parts.eigenvalues + alphas)).to(self.dtype)
        shrinkage = parts.norms / (parts.eigenvalues + alphas)
        self._shrinkage = shrinkage.to(self.dtype)
        # M = level * (I - Q Q') + U diag(factors) U'. The rows of `factors` are so alike that a few
        # products serve all penalties.
        level, factors, limit = torch.ones_like(alphas), -shrinkage, torch.ones_like(alphas)
        if parts.complete:
            remainder = alphas / (parts.eigenvalues + alphas)
            level = remainder.mean(dim=1, keepdim=True)
            factors, limit = remainder - level, remainder / 100
        precision = 1e-4 if self.dtype == torch.float32 else 1e-11
        spread = factors.abs().amax(dim=1, keepdim=True) if factors.numel() else level
        tolerance = torch.minimum(precision * spread, limit).expand_as(factors)
        # Within a narrow span of eigenvalues the rank is lower still.
        decades = (parts.eigenvalues + alphas.min()).log10().floor().unique_consecutive(return_counts=True)[1]
        widths = [len(span) for n in decades.tolist() for span in torch.arange(n).chunk(-(-n // _SPAN))]
        mixtures, self._bases = [level], []
        for span in block_slices(widths):
            mixture, basis = low_rank(factors[:, span], tolerance[:, span])
            mixtures.append(mixture)
            self._bases.append((span, basis.to(self.dtype).contiguous()))
        self._mixture = torch.cat(mixtures, dim=1).to(self.dtype)
        self._operators: dict[object, tuple[Tensor, ...]] = {}
        self._operator_bytes = 0
        self._terms = self._mixture.new_empty(0)

    def losses(self, targets: Tensor) -> Tensor:
        """Held-out squared error, (n_folds, n_alphas, n_targets), in float64.

        The last fold leaves out each block in turn. If nested, fold b before it does so without block b.
        """
        values, outside = self._rotate(targets)
        basis = self._parts.fixed_basis
        values = values - basis @ (basis.T @ values)
        projected = matmul(self._parts.components.T, values)
        n_folds = len(self._blocks) * self.nested + 1
        losses = outside.new_zeros(n_folds, len(self._mixture), values.shape[1])
        residuals = []
        for index, block in enumerate(self._blocks):
            whole = self._apply(block, projected, values[block])
            residual = [matmul(*pair) for pair in zip(self._block_inverse(index), whole, strict=True)]
            losses[-1] += torch.stack([self._errors({index: one})[0] for one in residual]) + outside[index]
            if self.nested:
                residuals.append(residual)
        for a, b in self._pairs:
            for alpha, (to_a, to_b, coupling) in enumerate(zip(*self._pair_operators(a, b), strict=True)):
                on_b = matmul(coupling, matmul(to_b, residuals[a][alpha]).add_(residuals[b][alpha]))
                on_a = matmul(to_a, on_b).add_(residuals[a][alpha])
                errors_a, errors_b = self._errors({a: on_a, b: on_b})
                losses[a, alpha] += errors_b
                losses[b, alpha] += errors_a
            losses[a] += outside[b]
            losses[b] += outside[a]
        return losses

    def held_out(self, targets: Tensor, choice: Tensor) -> Tensor:
        """Each block's prediction by a model trained without it. `choice` is (n_blocks, n_targets).

        The block's own values are taken out first, not cancelled afterwards, so that no approximation
        can leak them into the prediction.
        """
        values, _ = self._rotate(targets)
        basis, components = self._parts.fixed_basis, self._parts.components
        on_fixed, projected = basis.T @ values, matmul(components.T, values)
        predictions = []
        for index, (block, rotation) in enumerate(zip(self._blocks, self._rotations, strict=True)):
            others = projected - matmul(components[block].T, values[block])
            fitted = matmul(components[block], others.mul_(self._shrinkage.T[:, choice[index]]))
            fitted += basis[block] @ (on_fixed - basis[block].T @ values[block])
            inverses = self._block_inverse(index)
            for alpha in choice[index].unique().tolist():
                chosen = choice[index] == alpha
                fitted[:, chosen] = matmul(inverses[alpha], fitted[:, chosen])
            if self._nuisance.numel():
                # This subtracts the nuisance signals' share of the prediction, given that N' y = 0.
                fitted += self._nuisance[block] @ (self._nuisance[block].T @ (values[block] - fitted))
            predictions.append(fitted if rotation is None else matmul(rotation.to(self.dtype), fitted))
        return torch.cat(predictions)

    def weights(self, targets: Tensor, choice: Tensor) -> tuple[Tensor, Tensor]:
        """The fit to all rows, for the features and for the fixed columns that are no nuisance.

        They are (n_features, n_targets) and (n_fixed - n_nuisance, n_targets). `choice` is (n_targets,).
        """
        values, _ = self._rotate(targets)
        parts = self._parts
        projected = matmul(parts.components.T, values).mul_(self._inverse_eigenvalues.T[:, choice])
        weights = matmul(parts.loadings, matmul(parts.components, projected) if parts.complete else projected)
        return weights, (parts.fixed_inverse @ values - parts.overlap @ weights)[self._nuisance.shape[1] :]

    def _rotate(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Targets in the compressed rows, and (n_blocks, n_targets) squares that those rows cannot reach."""
        targets = targets.to(self.dtype)
        outside = targets.new_zeros(len(self.rows), targets.shape[1], dtype=torch.float64)
        blocks = [targets[rows] for rows in self.rows]
        for index, rotation in enumerate(self._rotations):
            if rotation is not None:
                whole, blocks[index] = blocks[index], matmul(rotation.T.to(self.dtype), blocks[index])
                outside[index] = _squares(whole) - _squares(blocks[index])
        values = torch.cat(blocks)
        return values.addmm_(self._nuisance, self._nuisance.T @ values, alpha=-1), outside

    def _errors(self, residuals: dict[int, Tensor]) -> list[Tensor]:
        """(n_targets,) squared error, clear of nuisance signals, of blocks that were left out together."""
        if self._nuisance.numel():
            nuisance = {index: self._nuisance[self._blocks[index]] for index in residuals}
            shared = sum(nuisance[index].T @ residual for index, residual in residuals.items())
            residuals = {index: residual - nuisance[index] @ shared for index, residual in residuals.items()}
        return [_squares(residual) for residual in residuals.values()]

    def _apply(self, block: slice, projected: Tensor, clear: Tensor) -> Tensor:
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

    def _residual_operator(self, a: int, b: int) -> Tensor:
        """``M_AB`` for every penalty: (n_alphas, n_rows of a, n_rows of b)."""
        rows, columns, basis = self._blocks[a], self._blocks[b], self._parts.fixed_basis
        clear = -basis[rows] @ basis[columns].T
        if a == b:
            # A nuisance signal can lie almost wholly within the block; the excess keeps M invertible.
            clear.diagonal().add_(1 + 1e-12 * bool(self._nuisance.numel()))
        return self._apply(rows, self._parts.components[columns].T, clear)

    def _block_inverse(self, index: int) -> Tensor:
        def invert() -> tuple[Tensor]:
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(self._residual_operator(index, index)))
            # It is symmetric, and its transpose has the layout that products want.
            return (inverse.mT.contiguous(),)

        return (invert() if self._keep == "nothing" else self._kept(index, invert))[0]

    def _pair_operators(self, a: int, b: int) -> tuple[Tensor, ...]:
        """With e the residuals of one block left out and r those of both: r_a = e_a + to_a r_b, and
        r_b = e_b + to_b r_a, which is ``coupling (e_b + to_b e_a)``."""

        def build() -> tuple[Tensor, ...]:
            between = -self._residual_operator(a, b)
            to_a = batched_matmul(self._block_inverse(a), between)
            to_b = batched_matmul(self._block_inverse(b), between.mT)
            loop = -batched_matmul(to_b, to_a)
            loop.diagonal(dim1=1, dim2=2).add_(1)
            return to_a, to_b, torch.linalg.inv(loop).contiguous()

        return self._kept((a, b), build) if self._keep == "pairs" else build()

    def _kept(self, key: object, build: Callable[[], tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
        """Operators do not depend on the targets, so they serve every batch while memory allows."""
        if key in self._operators:
            return self._operators[key]
        operators = build()
        size = sum(operator.nbytes for operator in operators)
        if self._operator_bytes + size <= _KEPT_OPERATOR_BYTES:
            self._operators[key] = operators
            self._operator_bytes += size
        return operators

    def _require_estimable(self) -> None:
        basis = self._parts.fixed_basis.double()
        shares = [basis[block].T @ basis[block] for block in self._blocks]
        held_out = torch.stack([shares[a] + shares[b] for a, b in self._pairs] or shares)
        if (torch.linalg.eigvalsh(held_out) > 1 - 1e-4).any():
            raise InputError(
                "The controls cannot be estimated once data are held out: there are too few volumes, or a "
                "control varies in only one or two runs. Add data, or make that control a confound."
            )


def _squares(values: Tensor) -> Tensor:
    return values.square().sum(dim=0)


def _compress(
    features: Tensor, fixed: Tensor, blocks: list[slice]
) -> tuple[Tensor, Tensor, list[Tensor | None]]:
    """Rotates each block that is much taller than wide into a square one, which changes no fit.

    The cost of leaving a block out is cubic in its height.
    """
    width = features.shape[1] + fixed.shape[1]
    rotations: list[Tensor | None] = [None] * len(blocks)
    tall = [index for index, block in enumerate(blocks) if block.stop - block.start > 1.25 * width]
    if not tall:
        return features, fixed, rotations
    parts = [torch.cat([fixed[block], features[block]], dim=1) for block in blocks]
    for index in tall:
        rotations[index], parts[index] = torch.linalg.qr(parts[index])
    rows = torch.cat(parts)
    return rows[:, fixed.shape[1] :].contiguous(), rows[:, : fixed.shape[1]], rotations
