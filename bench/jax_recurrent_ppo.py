"""Speed baseline: one recurrent MAPPO update, compiled whole by XLA, on made-up episodes.

The networks, losses and optimiser are those of `mappo` with `memory = "gru"` on the NOMA cell. Only
the product with the previous state is inside the scan; the others take all steps at once.

Prints one JSON object. `cpu_s` is the median time of an update, with compilation left out.
"""

import argparse
import json
import time
from statistics import median
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax, random

SLOTS = 20
OBSERVATION = 6
ACTION = 3
GAMMA = 0.99
LAMBDA = 0.95
CLIP = 0.2
ENTROPY_WEIGHT = 0.001
TIMED_UPDATES = 7

Tree = dict[str, Any]


def network(key: Array, inputs: int, width: int, outputs: int) -> Tree:
    shapes = {
        "dense": (inputs, width),
        "input": (width, 3 * width),
        "recurrent": (width, 3 * width),
        "head": (width, outputs),
    }
    orthogonal = jax.nn.initializers.orthogonal()
    pairs = zip(shapes.items(), random.split(key, len(shapes)), strict=True)
    return {name: (orthogonal(own, shape), jnp.zeros(shape[1])) for (name, shape), own in pairs}


def forward(layers: Tree, inputs: Array) -> Array:
    """Maps `[slots, sequences, inputs]` to `[slots, sequences, outputs]`."""

    def linear(name: str, x: Array) -> Any:
        weights, biases = layers[name]
        return x @ weights + biases

    def step(state: Array, sums: Array) -> tuple[Array, Array]:
        x_reset, x_update, x_candidate = jnp.split(sums, 3, -1)
        h_reset, h_update, h_candidate = jnp.split(linear("recurrent", state), 3, -1)
        candidate = jnp.tanh(x_candidate + jax.nn.sigmoid(x_reset + h_reset) * h_candidate)
        state = candidate + jax.nn.sigmoid(x_update + h_update) * (state - candidate)
        return state, state

    units = jnp.tanh(linear("dense", inputs))
    _, states = lax.scan(step, jnp.zeros_like(units[0]), linear("input", units))
    outputs: Array = linear("head", states)
    return outputs


def actor_loss(actor: Tree, batch: Tree) -> Array:
    observations = batch["observations"]
    means = jnp.tanh(forward(actor, observations.reshape(SLOTS, -1, OBSERVATION)))
    z = (batch["actions"] - means.reshape(batch["actions"].shape)) * jnp.exp(-actor["log_std"])
    ratio = jnp.exp((-0.5 * z**2 - actor["log_std"]).sum(-1) - batch["log_probs"])
    advantages = batch["advantages"][..., None]
    surrogate = jnp.minimum(ratio * advantages, ratio.clip(1 - CLIP, 1 + CLIP) * advantages)
    loss: Array = -surrogate.mean() - ENTROPY_WEIGHT * actor["log_std"].sum()
    return loss


def critic_loss(critic: Tree, batch: Tree) -> Array:
    return jnp.square(forward(critic, batch["states"])[..., 0] - batch["targets"]).mean()


OPTIMISER = optax.chain(optax.clip_by_global_norm(0.5), optax.adam(3e-4, eps=1e-5))


def update(networks: Any, episodes: Tree, orders: Array) -> Any:
    """`networks` has the parameters and Adam's state of each, and `orders` each step's episodes."""
    values = forward(networks[1][0], episodes["states"])[..., 0]
    deltas = episodes["rewards"] + GAMMA * values[1:] - values[:-1]

    def accumulate(later: Array, delta: Array) -> tuple[Array, Array]:
        return (delta + GAMMA * LAMBDA * later,) * 2

    _, advantages = lax.scan(accumulate, jnp.zeros_like(deltas[0]), deltas, reverse=True)
    table = episodes | {
        "states": episodes["states"][:-1],
        "targets": advantages + values[:-1],
        "advantages": (advantages - advantages.mean()) / (advantages.std() + 1e-8),
    }

    def step(networks: Any, chosen: Array) -> tuple[Any, None]:
        batch = {name: array[:, chosen] for name, array in table.items()}
        stepped = []
        for loss, (parameters, state) in zip((actor_loss, critic_loss), networks, strict=True):
            changes, state = OPTIMISER.update(jax.grad(loss)(parameters, batch), state)
            stepped.append((optax.apply_updates(parameters, changes), state))
        return stepped, None

    return lax.scan(step, networks, orders)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("devices", "episodes", "width", "epochs", "minibatches"):
        parser.add_argument(f"--{name}", type=int, required=True)
    args = parser.parse_args()
    state_size = OBSERVATION * args.devices + 10
    keys = iter(random.split(random.key(0), 8 + args.epochs))
    actor = network(next(keys), OBSERVATION, args.width, ACTION) | {"log_std": jnp.zeros(ACTION)}
    critic = network(next(keys), state_size, args.width, 1)
    networks = [(parameters, OPTIMISER.init(parameters)) for parameters in (actor, critic)]
    decisions = (SLOTS, args.episodes, args.devices)
    shapes = {
        "observations": (*decisions, OBSERVATION),
        "actions": (*decisions, ACTION),
        "log_probs": decisions,
        "states": (SLOTS + 1, args.episodes, state_size),
        "rewards": (SLOTS, args.episodes),
    }
    episodes = {name: random.normal(next(keys), shape) for name, shape in shapes.items()}
    orders = jnp.stack([random.permutation(next(keys), args.episodes) for _ in range(args.epochs)])
    orders = orders.reshape(args.epochs * args.minibatches, -1)

    compiled = jax.jit(update).lower(networks, episodes, orders).compile()
    times = []
    for _ in range(TIMED_UPDATES):
        start = time.process_time()
        networks = compiled(networks, episodes, orders)
        for array in jax.tree.leaves(networks):
            array.block_until_ready()
        times.append(time.process_time() - start)
    print(json.dumps({"cpu_s": median(times)}))


if __name__ == "__main__":
    main()
