"""Inverts an equation: finds the values of one noise term that give the observed value.

The operations are inverted from the outermost inward, vectorized over samples. Every root is kept, since `U**2 = 4` has
two. The solution also records where the equation is flat at the observed value, as `max(0, U)` is at 0.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from causal.scm.affine import AffineForm, compute_affine_form, evaluate_affine_form
from causal.scm.computation_graph import NodeValues
from causal.scm.distributions import Categorical
from causal.scm.operations import is_close
from causal.scm.parallel_worlds import ParallelWorlds
from causal.scm.root_finding import find_roots

MAX_BRANCHES = 200

_LINEAR_PRODUCTS = [("*", [True, False]), ("*", [False, True]), ("/", [True, False])]
"""Each operation, with a mask of the operands that depend on the noise, that is linear in those operands."""


class Root(NamedTuple):
    """A value of the noise, NaN in the samples where it is no root, and `jacobian`, |d noise / d output|."""

    value: Array
    jacobian: Any


@dataclass
class Solution:
    """`is_flat` masks the samples that a whole interval may solve, and `is_incomplete` those that may lack a root."""

    roots: list[Root] = field(default_factory=list)
    is_flat: Any = False
    is_incomplete: Any = False


def invert_equation(worlds: ParallelWorlds, output: int, target: Any, noise: int, known: NodeValues) -> Solution:
    """Return the values of the continuous node `noise` at which `output` equals `target`, when all else is `known`."""
    inverter = _Inverter(worlds, output, noise, known | {noise: np.float64(worlds.get_distribution(noise).mean)})
    with np.errstate(all="ignore"):
        inverter.solution.roots = inverter.invert_node(output, np.asarray(target, float), 1.0)
    return inverter.solution


class _Inverter:
    def __init__(self, worlds: ParallelWorlds, output: int, noise: int, known: NodeValues) -> None:
        self.worlds, self.noise, self.known = worlds, noise, known
        self.solution, self.branch_count = Solution(), 0
        self.dependent_nodes = {noise}
        self.nonlinear_nodes: set[int] = set()
        for node in worlds.find_ancestral_set([output]):
            operation, operands, _ = worlds.nodes[node]
            if any(mask := [operand in self.dependent_nodes for operand in operands]):
                self.dependent_nodes.add(node)
                is_linear = operation in ("variable", "+", "-") or (operation, mask) in _LINEAR_PRODUCTS
                if not is_linear or self.nonlinear_nodes.intersection(operands):
                    self.nonlinear_nodes.add(node)

    def invert_node(self, node: int, target: Array, jacobian: Any) -> list[Root]:
        """Return the roots of `node` = `target`. `jacobian` is that of the operations already inverted."""
        self.branch_count += 1
        if self.branch_count > MAX_BRANCHES:
            raise ResourceLimitError(f"Solving an equation for its noise takes more than {MAX_BRANCHES} steps.")
        constant, weights = compute_affine_form(self.worlds, node)
        dependent = {atom: weight for atom, weight in weights.items() if atom in self.dependent_nodes}
        independent = AffineForm(constant, {atom: weight for atom, weight in weights.items() if atom not in dependent})
        offset = evaluate_affine_form(self.worlds, independent, self.known)
        if not dependent:
            self._mark_flat(is_close(offset, target))
            return []
        if self.worlds.continuous_nodes.isdisjoint(dependent):
            self._mark_incomplete(np.isfinite(target))
            return []
        if len(dependent) > 1:
            return self._solve_numerically(AffineForm(0.0, dependent), target - offset, jacobian)
        [(atom, weight)] = dependent.items()
        target, jacobian = target - offset if weight == 1 else (target - offset) / weight, jacobian / abs(weight)
        return [Root(target, jacobian)] if atom == self.noise else self._invert_operation(atom, target, jacobian)

    def _invert_operation(self, node: int, target: Array, jacobian: Any) -> list[Root]:
        operation, operands, _ = self.worlds.nodes[node]
        if operation in ("if", "min", "max"):
            return self._invert_branches(node, target, jacobian)
        dependent = [operand for operand in operands if operand in self.dependent_nodes]
        if len(dependent) > 1:
            return self._solve_numerically(AffineForm(0.0, {node: 1.0}), target, jacobian)
        is_first = operands[0] in self.dependent_nodes
        other = self.worlds.evaluate_node(operands[is_first], self.known) if len(operands) > 1 else np.nan
        self._mark_flat(_is_flat_at_target(operation, is_first, other, target))
        roots = []
        for preimage, slope in _list_preimages(operation, is_first, other, target):
            finite_preimage = np.where(np.isfinite(preimage), preimage, np.nan)
            roots += self.invert_node(dependent[0], finite_preimage, jacobian * np.abs(slope))
        return roots

    def _invert_branches(self, node: int, target: Array, jacobian: Any) -> list[Root]:
        """Return the roots of each branch of an `if`, `min` or `max`, in the samples that take that branch."""
        worlds = self.worlds
        operation, operands, _ = worlds.nodes[node]
        a, b = operands[-2:]
        condition = (
            operands[0] if operation == "if" else worlds.add_operation(">=" if operation == "max" else "<=", a, b)
        )
        is_condition_known = operation == "if" and condition not in self.dependent_nodes

        def evaluate_condition(known: NodeValues) -> Any:
            return np.abs(np.sign(worlds.evaluate_node(condition, known)))

        roots = []
        for branch, truth_value in ((a, 1), (b, 0)):
            branch_target = target
            if is_condition_known:
                branch_target = np.where(evaluate_condition(self.known) == truth_value, target, np.nan)
            for value, branch_jacobian in self.invert_node(branch, branch_target, jacobian):
                is_taken = evaluate_condition(self.known | {self.noise: value}) == truth_value
                roots.append(Root(np.where(is_taken, value, np.nan), branch_jacobian))
        return roots

    def _solve_numerically(self, form: AffineForm, target: Array, jacobian: Any) -> list[Root]:
        """Return the roots of `form` = `target`, where the noise occurs more than once."""

        def evaluate_form(value: Any) -> Any:
            return evaluate_affine_form(self.worlds, form, self.known | {self.noise: value})

        prior = self.worlds.get_distribution(self.noise)
        assert not isinstance(prior, Categorical)
        baseline = evaluate_form(np.float64(prior.mean))
        if self.nonlinear_nodes.isdisjoint(form.weights):
            slope = (evaluate_form(np.float64(prior.mean + prior.sd)) - baseline) / prior.sd
            self._mark_flat((slope == 0) & is_close(baseline, target))
            root = np.where(slope == 0, np.nan, prior.mean + (target - baseline) / slope)
            return [Root(root, jacobian / np.abs(slope))]
        roots, is_incomplete = (
            ([], np.isfinite(target)) if np.ndim(baseline) else find_roots(evaluate_form, prior, target)
        )
        self._mark_incomplete(is_incomplete)
        return [Root(value, jacobian / np.abs(slope)) for value, slope in roots]

    # The masks may differ in shape, so they are not combined in place.
    def _mark_flat(self, mask: Any) -> None:
        self.solution.is_flat = self.solution.is_flat | mask

    def _mark_incomplete(self, mask: Any) -> None:
        self.solution.is_incomplete = self.solution.is_incomplete | mask


def _list_preimages(operation: str, is_first: bool, other: Any, target: Array) -> list[tuple[Any, Any]]:
    """Return each value of the unknown operand that gives `target`, with its derivative with respect to `target`.

    The unknown is the first operand if `is_first`, and `other` is the value of the known one.
    """
    match operation:
        case "exp":
            return [(np.log(target), 1 / target)]
        case "log":
            return [(np.exp(target), np.exp(target))]
        case "abs":
            return [(np.where(target >= 0, target, np.nan), 1.0), (np.where(target > 0, -target, np.nan), 1.0)]
        case "*":
            return [(target / other, 1 / other)]
        case "/" if is_first:
            return [(np.where(other == 0, np.nan, target * other), other)]
        case "/":
            return [(np.where(other == 0, np.nan, other / target), other / target**2)]
        case "**" if is_first:
            root = np.where(other == 0, np.nan, np.abs(target) ** (1 / other))
            has_negative_root = np.where(other % 2 == 1, target < 0, (other % 2 == 0) & (target > 0))
            slope = np.abs(target) ** (1 / other - 1) / other
            return [(np.where(target >= 0, root, np.nan), slope), (np.where(has_negative_root, -root, np.nan), slope)]
    return [(np.where(other > 0, np.log(target) / np.log(other), np.nan), 1 / (target * np.log(other)))]


def _is_flat_at_target(operation: str, is_first: bool, other: Any, target: Array) -> Any:
    """Return a mask of the samples where the result is `target` whatever the unknown operand is."""
    if operation == "*" or (operation == "/" and not is_first):
        return (other == 0) & (target == 0)
    if operation == "**":
        return (other == 0) & (target == 1) if is_first else ((other == 0) | (other == 1)) & (target == other)
    return False
