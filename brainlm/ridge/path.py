"""Exact leave-one-block-out ridge for every penalty at once.

With ``M = I - H``, the residuals of block B under a model trained without it are ``inv(M_BB) (M Y)_B``.
The same identity with two blocks left out gives nested validation.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from brainlm.data.errors import InputError
from brainlm.ridge.decomposition import decompose
from brainlm.ridge.operators import Keep, Operators, together
from brainlm.ridge.products import matmul

# In nested validation, each held-out block's penalty is chosen on this many others, which keeps the cost
# linear in the number of blocks.
MAX_INNER_BLOCKS = 8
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
        They are refitted in every fold, and errors and weights leave them out. Removing them once
        beforehand would not do: it ties each block to the others, which a model can learn from noise.
    keep : as for `Operators`.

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
        keep: Keep = "pairs",
    ) -> None:
        if features.numel() <= _FLOAT64_SIZE or n_nuisance:
            features = features.double()
        self.nested = nested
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
        self._nuisance_inverses = [
            torch.linalg.pinv(torch.eye(n_nuisance).to(own) - own.T @ own, atol=1e-10, hermitian=True)
            for own in (self._nuisance[block] for block in self._blocks)
            if nested and n_nuisance
        ]

        alphas = alphas.to(parts.eigenvalues)[:, None]
        self._inverse_eigenvalues = (1 / (parts.eigenvalues + alphas)).to(self.dtype)
        self._shrinkage = (parts.norms / (parts.eigenvalues + alphas)).to(self.dtype)
        self._operators = Operators(parts, self._blocks, alphas, keep, bool(n_nuisance))

    def losses(self, targets: Tensor) -> Tensor:
        """Held-out squared error, (n_folds, n_alphas, n_targets), in float64.

        The last fold leaves out each block in turn. If nested, fold b before it does so without block b.
        """
        values, outside = self._rotate(targets)
        basis = self._parts.fixed_basis
        values = values - basis @ (basis.T @ values)
        projected = matmul(self._parts.components.T, values)
        n_folds = len(self._blocks) * self.nested + 1
        losses = outside.new_zeros(n_folds, len(self._shrinkage), values.shape[1])
        residuals = []
        for index, block in enumerate(self._blocks):
            whole = self._operators.apply(block, projected, values[block])
            residual = [
                matmul(*pair) for pair in zip(self._operators.block_inverse(index), whole, strict=True)
            ]
            losses[-1] += torch.stack([self._errors(one, index) for one in residual]) + outside[index]
            if self.nested:
                residuals.append(residual)
        for a, b in self._pairs:
            for alpha, operators in enumerate(zip(*self._operators.pair(a, b), strict=True)):
                on_a, on_b = together(residuals[a][alpha], residuals[b][alpha], *operators)
                losses[a, alpha] += self._errors(on_b, b, without=a)
                losses[b, alpha] += self._errors(on_a, a, without=b)
            losses[a] += outside[b]
            losses[b] += outside[a]
        return losses

    def held_out(self, targets: Tensor, choice: Tensor) -> Tensor:
        """Each block's prediction by a model trained without it. `choice` is (n_blocks, n_targets)."""
        values, _ = self._rotate(targets)
        sums, predictions = self._sums(values), []
        for index, rotation in enumerate(self._rotations):
            _, fitted = self._without([index], values, sums, choice[index])
            predictions.append(fitted if rotation is None else matmul(rotation.to(self.dtype), fitted))
        return torch.cat(predictions)

    def refitter(self, targets: Tensor) -> Callable[[Sequence[int], Tensor], Tensor]:
        """A function from up to two left-out blocks and a (n_targets,) choice to the model without them.

        The model is in the coordinates of `readout`, which are far fewer than the weights of a wide design.
        """
        values, _ = self._rotate(targets)
        sums, inverse = self._sums(values), self._parts.fixed_inverse[self._nuisance.shape[1] :]
        on_fixed = inverse @ values

        def refit(blocks: Sequence[int], choice: Tensor) -> Tensor:
            projected, own = sums[1], on_fixed
            if blocks:
                # Rows that are replaced by their prediction have no say in a fit.
                rows, fitted = self._without(sorted(blocks), values, sums, choice)
                fitted -= values[rows]
                projected = projected.addmm(self._parts.components[rows].T, fitted)
                own = own.addmm(inverse[:, rows], fitted)
            return torch.cat([projected * self._inverse_eigenvalues.T[:, choice], own])

        return refit

    def readout(self, rows: Tensor) -> Tensor:
        """(..., n_features + n_fixed - n_nuisance) rows, as they multiply a `refitter`'s models."""
        parts = self._parts
        features, fixed = rows.to(self.dtype).tensor_split([len(parts.loadings)], dim=-1)
        turned = (features - fixed @ parts.overlap[self._nuisance.shape[1] :]) @ parts.loadings
        return torch.cat([turned @ parts.components if parts.complete else turned, fixed], dim=-1)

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

    def _sums(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """``Q' Y`` and ``U' Y``."""
        return self._parts.fixed_basis.T @ values, matmul(self._parts.components.T, values)

    def _without(
        self, blocks: Sequence[int], values: Tensor, sums: tuple[Tensor, Tensor], choice: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The rows of one block or two, and their prediction from the others.

        Their own values are taken out first, not cancelled afterwards, so that no approximation can leak
        them into the prediction.
        """
        rows = torch.cat([torch.arange(self._blocks[k].start, self._blocks[k].stop) for k in blocks])
        basis, components, own = self._parts.fixed_basis[rows], self._parts.components[rows], values[rows]
        others = (sums[1] - matmul(components.T, own)).mul_(self._shrinkage.T[:, choice])
        fitted = matmul(components, others).addmm_(basis, sums[0] - basis.T @ own)
        inverses = [self._operators.block_inverse(index) for index in blocks]
        pair = self._operators.pair(*blocks) if len(blocks) > 1 else ()
        for alpha in choice.unique().tolist():
            chosen = choice == alpha
            parts = fitted[:, chosen].split([inverse.shape[1] for inverse in inverses])
            alone = [matmul(inverse[alpha], part) for inverse, part in zip(inverses, parts, strict=True)]
            fitted[:, chosen] = torch.cat(
                together(*alone, *(each[alpha] for each in pair)) if pair else alone
            )
        return rows, fitted

    def _errors(self, residual: Tensor, index: int, without: int | None = None) -> Tensor:
        """(n_targets,) squared error of a left-out block, clear of the nuisance signals.

        These are fitted to all blocks but `without`, whose errors would otherwise reach this block's.
        """
        if self._nuisance.numel():
            nuisance = self._nuisance[self._blocks[index]]
            weights = nuisance.T @ residual
            if without is not None:
                weights = self._nuisance_inverses[without] @ weights
            residual = residual - nuisance @ weights
        return _squares(residual)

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
