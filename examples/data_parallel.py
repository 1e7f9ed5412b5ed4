"""Train a neural network on data that is dealt out to the ranks.

    mpiaio-launch -n 4 examples/data_parallel.py [--steps N] [--seed N] [--output weights.npz]

Every rank has all the weights, and a share of each batch. The backward pass runs from the last
layer to the first, and starts an `Iallreduce` for each layer's gradients as soon as it has them. So
the ranks add those up while they compute the gradients of the layers before.
"""

import argparse
import asyncio
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import mpiaio
from mpiaio import MPI

Array = NDArray[np.float64]

comm = MPI.COMM_WORLD
WIDTHS = [2, 64, 64, 64, 1]
BATCH = 256
LEARNING_RATE = 0.03


def first_layers(seed: int | None) -> list[Array]:
    """A layer's last row is its bias, so that one message carries all of its gradients."""
    rng = np.random.default_rng(seed)
    return [rng.normal(0, n**-0.5, (n + 1, m)) for n, m in pairwise(WIDTHS)]


def own_share(step: int) -> tuple[Array, Array]:
    """This rank's inputs and targets. A real program would read them from its part of a file."""
    batch = np.random.default_rng(step).uniform(-1, 1, (BATCH, 2))
    inputs = batch[comm.rank :: comm.size]
    return inputs, np.sin(2 * inputs[:, :1]) * inputs[:, 1:]


def forward(layers: list[Array], inputs: Array) -> list[Array]:
    """The input of each layer, and then the network's output."""
    values = [inputs]
    for layer in layers:
        output = values[-1] @ layer[:-1] + layer[-1]
        values.append(output if layer is layers[-1] else np.tanh(output))
    return values


async def train_step(layers: list[Array], inputs: Array, targets: Array) -> float:
    """Update the layers, and return the mean squared error of the whole batch."""
    *values, output = forward(layers, inputs)
    # Dividing by the whole batch's size makes the sums right even if the shares are unequal.
    loss = np.array(np.sum((output - targets) ** 2) / BATCH)
    sums = [comm.Iallreduce(MPI.IN_PLACE, loss)]

    gradients = []
    delta = 2 * (output - targets) / BATCH
    for layer, value in zip(reversed(layers), reversed(values), strict=True):
        gradients.append(np.vstack([value.T @ delta, delta.sum(axis=0)]))
        sums.append(comm.Iallreduce(MPI.IN_PLACE, gradients[-1]))
        if layer is not layers[0]:
            delta = delta @ layer[:-1].T * (1 - value**2)  # meanwhile, the sum progresses

    await asyncio.gather(*sums)
    # Every rank gets the same bits from a reduction, so their weights never drift apart.
    for layer, gradient in zip(reversed(layers), gradients, strict=True):
        layer -= LEARNING_RATE * gradient
    return float(loss)


async def main(steps: int, seed: int | None, output: str | None) -> None:
    layers = first_layers(seed)
    await asyncio.gather(*(comm.Ibcast(layer) for layer in layers))  # all start from rank 0's
    for step in range(1, steps + 1):
        loss = await train_step(layers, *own_share(step))
        if comm.rank == 0 and (step in (1, steps) or step % 100 == 0):
            print(f"step {step}: loss {loss:.6f}")
    if comm.rank == 0 and output is not None:
        np.savez(output, *layers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train a neural network on all the ranks.")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--seed", type=int, help="for the first weights; random by default")
    parser.add_argument("--output", help="an .npz file for the trained weights")
    options = parser.parse_args()
    mpiaio.run(main(options.steps, options.seed, options.output))
