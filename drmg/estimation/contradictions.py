"""Play that contradicts the spec. A certificate rests on the spec's facts, so a false one must not pass."""

from bisect import bisect_left

from drmg.game import GameSpec
from drmg.game.reach import ENDED
from drmg.support.arrays import BoolArray

#: Rewards this close, as a share of the largest, differ only by rounding.
REWARD_ROUNDING = 2e-7


def check_outcome(
    spec: GameSpec,
    state: int,
    next_state: int,
    rewards: tuple[float, ...],
    earlier_rewards: tuple[float, ...] | None,
    row_length: int,
    before_last_step: bool,
) -> None:
    """Check an outcome that is new to its row, which now has `row_length` and may have paid `earlier_rewards`."""
    for agent, reward, (low, high), fails in zip(
        spec.agents, rewards, spec.reward_range, spec.fail_states, strict=True
    ):
        if not low <= reward <= high:
            raise ValueError(f"{agent} earned {reward!r}, outside its reward_range ({low!r}, {high!r})")
        if fails and holds(fails, state):
            if reward != 0:
                raise ValueError(f"{agent} earned {reward!r} in one of its fail_states, which must pay nothing")
            if next_state != ENDED and not holds(fails, next_state):
                raise ValueError(f"play left the fail_states of {agent} for state {next_state}")
    if spec.deterministic_rewards and earlier_rewards not in (None, rewards):
        raise ValueError(f"the rewards changed from {earlier_rewards} to {rewards}, despite deterministic_rewards")
    if next_state == ENDED and before_last_step and spec.ends_early is False:
        raise ValueError("the episode terminated before the horizon, despite ends_early=False")
    if holds(spec.terminal_states, next_state):
        raise ValueError(f"the episode went on in state {next_state}, which is one of the terminal_states")
    if row_length * spec.min_outcome_probability > 1 + 1e-9:
        raise ValueError(
            f"{row_length} outcomes were seen, despite min_outcome_probability={spec.min_outcome_probability:g}"
        )


def check_within_reach(reach: BoolArray, step: int, state: int, next_state: int) -> None:
    """Refuse a move from where play can be to where, by the spec, it cannot."""
    if step + 1 < len(reach) and reach[step, state] and not reach[step + 1, next_state]:
        if next_state == ENDED:
            raise ValueError(f"the episode terminated after {step + 1} step(s), before the spec's earliest_end")
        raise ValueError(f"play went on in state {next_state}, which is not among possible_states[{step + 1}]")


def holds(states: tuple[int, ...], state: int) -> bool:
    """Whether the ascending `states` hold `state`."""
    place = bisect_left(states, state)
    return place < len(states) and states[place] == state
