"""The assumptions that a game meets, worked out from its rows, for its `GameSpec`."""

from typing import Any

import numpy as np

from drmg.game.game import Game
from drmg.support.arrays import BoolArray, IntArray


def facts_of(game: Game) -> dict[str, Any]:
    """Every field of a `GameSpec` but the state reader."""
    rows = game.rows
    owners = rows.owners()
    state = owners // game.num_joint_actions % game.num_states
    live = ~game.terminal_mask[state]
    paid = rows.rewards[live]
    return {
        "agents": game.agents,
        "num_actions": game.num_actions,
        "horizon": game.horizon,
        "num_states": game.num_states,
        "uncertainty": game.uncertainty,
        "reward_range": np.stack([paid.min(axis=0), paid.max(axis=0)], axis=1),
        "fail_states": [_fail_states(game, state, agent) for agent in range(game.num_agents)],
        "terminal_states": game.terminal,
        "deterministic_rewards": bool((rows.rewards == rows.rewards[rows.start[owners]]).all()),
        "min_outcome_probability": float(rows.probability.min()),
        "start_states": np.flatnonzero(game.initial),
        "ends_early": game.ends_early,
        "stationary": game.is_stationary,
    }


def _fail_states(game: Game, state: IntArray, agent: int) -> list[int]:
    """The largest set of states that pays `agent` nothing and is never left; none if its rewards can be negative."""
    rewards = game.rows.rewards[:, agent]
    if rewards.min() < 0:
        return []
    pays = np.bincount(state[rewards > 0], minlength=game.num_states) > 0
    moves = np.flatnonzero((~game.rows.ends & ~pays[state])[: game.outcomes_before_last_step])
    return np.flatnonzero(~_can_reach(pays, state[moves], game.rows.next_state[moves])).tolist()


def _can_reach(targets: BoolArray, sources: IntArray, destinations: np.ndarray) -> BoolArray:
    if not targets[destinations].any():
        return targets
    from scipy.sparse import csgraph, csr_matrix  # slow to import, and many games never get here

    backward = csr_matrix((np.ones(len(sources)), (destinations, sources)), shape=(len(targets),) * 2)
    return np.isfinite(csgraph.dijkstra(backward, indices=np.flatnonzero(targets), min_only=True))
