"""Minimises a smooth loss. torch.optim is avoided here: importing it costs more than these fits take."""

from collections.abc import Callable

import torch
from torch import Tensor

MEMORY = 6


def minimise(loss: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> Tensor:
    """L-BFGS with backtracking. It stops early when no step lowers the loss."""

    def evaluate(x: Tensor) -> tuple[float, Tensor]:
        with torch.enable_grad():
            value = loss((x := x.detach().requires_grad_()).view_as(start))
            return float(value.detach()), torch.autograd.grad(value, x)[0]

    x = start.flatten()
    value, gradient = evaluate(x)
    history: list[tuple[Tensor, Tensor, Tensor]] = []
    for _ in range(steps):
        direction, shares = -gradient, []
        for move, change, curvature in reversed(history):
            shares.append(move @ direction / curvature)
            direction = direction - shares[-1] * change
        direction *= (
            history[-1][2] / history[-1][1].square().sum() if history else 1 / gradient.abs().max().clamp(min=1) / 4
        )
        for move, change, curvature in history:
            direction += (shares.pop() - change @ direction / curvature) * move
        slope = float(gradient @ direction)
        for length in (1, 0.3, 0.1, 0.02, 0.002):
            new_value, new_gradient = evaluate(x + length * direction)
            if new_value < value + 1e-4 * length * slope:
                break
        else:
            break
        move, change = length * direction, new_gradient - gradient
        if (curvature := move @ change) > 1e-10:
            history = [*history[1 - MEMORY :], (move, change, curvature)]
        x, gain, value, gradient = x + move, value - new_value, new_value, new_gradient
        if gain < 1e-5 * abs(value):
            break
    return x.view_as(start)
