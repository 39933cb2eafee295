"""All that a learner may know about a game before it plays."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from drmg.game import reach
from drmg.game.horizon import Horizon, Sizes, checked_discount
from drmg.game.inputs import check_size, terminal_mask
from drmg.game.layout import Legal
from drmg.game.names import Names, agent_names, checked_agent_names, checked_names
from drmg.game.observations import ENCODINGS, DiscreteTuple, StateReader, UserFunction
from drmg.game.reach import PossibleStates
from drmg.support import checks
from drmg.support.arrays import BoolArray
from drmg.support.storage import Record
from drmg.uncertainty import UncertaintySet, as_sets
from drmg.uncertainty.parsing import NOMINAL


def _no_reader(observations: Any) -> int:
    raise ValueError("this spec cannot read observations: make it with GameSpec.from_env, or give it a read_state")


@dataclass(frozen=True, kw_only=True)
class GameSpec(Sizes):
    """A game's sizes and sets, and facts that its environment states. It holds no transition, reward or secret.

    A certificate rests on the stated facts, and closes sooner the more there are. They must hold in every state, also
    in those that only the adversary can reach. By default nothing is assumed, and no state is terminal.

    Attributes:
        agents: The agents' names.
        num_actions: Each agent's number of actions.
        horizon: H, the most steps that an episode has; None in an endless game.
        num_states: S.
        read_state: Maps the dict of observations to the state. A spec that only describes a log needs none.
        uncertainty: Each agent's set.
        reward_range: The lowest and highest reward of one step, for all or per agent. Kept as n pairs.
        return_range: The lowest and highest discounted sum of the rewards from any step and state to the end of an
            episode, whatever is played; for all or per agent. Kept as n pairs.
        fail_states: States that pay nothing and are never left, for all or per agent. Kept as n tuples.
        terminal_states: States that end the episode when entered, and are worth 0.
        deterministic_rewards: Whether step, state and joint action fix the rewards.
        min_outcome_probability: No outcome (next state, rewards, end) of positive probability is less likely than this.
        start_states: The states in which an episode can start; by default all that are not terminal.
        ends_early: Whether any row can end the episode before the horizon, or any state is terminal; None if unknown.
        earliest_end: The fewest steps after which an episode can have ended. The adversary ends none sooner.
        stationary: Whether all steps have the same transitions and rewards. In an endless game they always have.
        legal: One mask of legal actions per agent, as for `Game`. By default all are legal.
        discount: The discount.
        possible_states: For each step, the states that can occur at it, as in `Game`. By default all can.
        state_names: The states' names, if they have any. A learner's policies bear them.
        action_names: Each agent's action names, likewise.
        agent_names: The names that the game gives its agents, likewise.
        first_actions: What the env calls each agent's action 0, as in `Discrete(3, start=-1)`; empty if all call it 0.
    """

    agents: tuple[Any, ...]
    num_actions: tuple[int, ...]
    horizon: Horizon
    num_states: int
    read_state: StateReader = field(default_factory=lambda: _no_reader, repr=False)
    uncertainty: tuple[UncertaintySet, ...] = NOMINAL  # type: ignore[assignment]
    reward_range: tuple[tuple[float, float], ...] = (-math.inf, math.inf)  # type: ignore[assignment]
    return_range: tuple[tuple[float, float], ...] = (-math.inf, math.inf)  # type: ignore[assignment]
    fail_states: tuple[tuple[int, ...], ...] = ()
    terminal_states: tuple[int, ...] = ()
    deterministic_rewards: bool = False
    min_outcome_probability: float = 0.0
    start_states: tuple[int, ...] = None  # type: ignore[assignment]
    ends_early: bool | None = None
    earliest_end: int = field(default=1, repr=False)
    stationary: bool = False
    legal: Legal = field(default=None, repr=False)  # type: ignore[assignment]
    discount: float = 1.0
    possible_states: PossibleStates = field(default=None, repr=False)
    state_names: tuple[str, ...] | None = field(default=None, repr=False)
    action_names: Names | None = field(default=None, repr=False)
    agent_names: tuple[str, ...] | None = field(default=None, repr=False)
    first_actions: tuple[int, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        check_size(self.horizon, self.num_states, self.num_actions)
        num_agents = len(self.num_actions)
        terminal = checks.states("terminal_states", self.terminal_states, self.num_states)
        starts = np.setdiff1d(np.arange(self.num_states), terminal) if self.start_states is None else self.start_states
        state_names, action_names = checked_names(
            self.state_names, self.action_names, self.num_states, self.num_actions
        )
        vars(self).update(
            agents=tuple(self.agents),
            num_actions=checks.action_counts(self.num_actions),
            horizon=self.horizon and int(self.horizon),
            num_states=int(self.num_states),
            uncertainty=as_sets(self.uncertainty, num_agents),
            reward_range=_ranges("reward_range", self.reward_range, num_agents),
            return_range=_ranges("return_range", self.return_range, num_agents),
            fail_states=_fail_states(self.fail_states, num_agents, self.num_states),
            terminal_states=terminal,
            deterministic_rewards=checks.flag("deterministic_rewards", self.deterministic_rewards),
            min_outcome_probability=checks.number("min_outcome_probability", self.min_outcome_probability, 0, 1),
            start_states=checks.states("start_states", starts, self.num_states),
            ends_early=None if self.ends_early is None else checks.flag("ends_early", self.ends_early),
            stationary=checks.flag("stationary", self.stationary) or self.horizon is None,
            legal=Legal.checked(self.legal, self.num_steps, self.num_actions, terminal_mask(terminal, self.num_states)),
            discount=checked_discount(self.discount, self.horizon),
            earliest_end=checks.integer("earliest_end", self.earliest_end, 1, math.inf if self.horizon else 1),
            state_names=state_names,
            action_names=action_names,
            first_actions=tuple(map(int, self.first_actions)),
            agent_names=self.agent_names and checked_agent_names(self.agent_names, agent_names(num_agents)),
        )
        if terminal and self.earliest_end < (self.horizon or math.inf):
            vars(self)["ends_early"] = True
        if self.possible_states is not None:
            vars(self)["possible_states"] = self._checked_possible_states()
        self._check_consistency()

    def _checked_possible_states(self) -> PossibleStates:
        possible = self.reach(self.ends_early is not False)
        if (possible[:, : reach.ENDED] | self.terminal_mask).all():
            return None
        if (empty := ~possible.any(axis=1)).any():
            raise ValueError(f"possible_states[{empty.argmax()}] is empty, but play cannot have ended by then")
        if self.stationary:
            raise ValueError("possible_states cannot go with stationary=True, where any state can occur at any step")
        return reach.lists_of(possible[:, : reach.ENDED])

    def _check_consistency(self) -> None:
        if len(set(self.agents)) != len(self.num_actions):
            raise ValueError(f"agents {self.agents} must be one distinct name per action count in {self.num_actions}")
        if not self.start_states or set(self.start_states) & set(self.terminal_states):
            raise ValueError(f"start_states must hold at least one state and no terminal one, not {self.start_states}")
        if self.stationary and len(self.legal[0]) > 1:
            raise ValueError("legal differs by step, so the game is not stationary")
        for agent, each, (low, _), fails in zip(
            self.agents, self.uncertainty, self.reward_range, self.fail_states, strict=True
        ):
            each.row_radii(self.num_steps, self.num_states, self.num_actions)
            each.fitted(self.num_states, None)
            if fails and low < 0:
                raise ValueError(
                    f"fail_states need rewards of at least 0, but the reward_range of {agent} starts at {low:g}:"
                    " the adversary could move it out of them"
                )

    @classmethod
    def from_env(cls, env: Any, *, state_fn: Callable[[Any], int] | None = None, **facts: Any) -> "GameSpec":
        """The spec of a PettingZoo `ParallelEnv`, or of a Gymnasium env as a game of one agent, `player_0`.

        Our environments state every fact themselves, and keywords replace those. Any other needs `horizon`, and for a
        learner `reward_range`. Its state is the tuple of all agents' observations, if those are Discrete.

        Args:
            env: The environment. It is neither reset nor stepped.
            state_fn: Maps the dict of observations (in a Gymnasium env, the observation) to a state below `num_states`.
            **facts: `horizon`, `num_states`, `uncertainty`, and any of the facts listed above.
        """
        from drmg.interop.env_spaces import spec_of

        return spec_of(env, state_fn, facts)

    @property
    def effective_horizon(self) -> float:
        """H, or `1 / (1 - discount)` in an endless game."""
        return self.horizon or 1 / (1 - self.discount)

    def reach(self, ends_early: bool) -> BoolArray:
        """The mask that a `Game` with these facts has, if it `ends_early` or if it does not."""
        if self.possible_states is None and self.earliest_end == 1:
            return reach.anywhere(self.num_states, ends_early and self.horizon != 1)
        possible = np.ones((self.horizon, self.num_states), bool)
        if self.possible_states is not None:
            possible = reach.mask_of(self.possible_states, self.horizon, self.num_states)
        return reach.by_step(possible, self.terminal_mask, self.earliest_end if ends_early else self.horizon)

    @property
    def terminal_mask(self) -> BoolArray:
        """`(S,)`, true at the stated terminal states."""
        return terminal_mask(self.terminal_states, self.num_states)

    def check_team(self) -> None:
        """Refuse the spec as a team's if its agents differ in their sets or reward ranges."""
        if len(set(zip(self.uncertainty, self.reward_range, strict=True))) > 1:
            raise ValueError(f"a team shares its set and rewards, not {self.uncertainty} and {self.reward_range}")

    def to_record(self) -> Record:
        """The spec in a form that can be stored. A `state_fn` is code, so it is left out."""
        reader: Any = self.read_state
        kept = {name: value for name, value in getattr(reader, "__dict__", {}).items() if name != "state_fn"}
        return vars(self) | {
            "legal": list(self.legal) if self.legal.unavailable else None,
            "uncertainty": [each.to_record() for each in self.uncertainty],
            "read_state": {"name": reader.name, **kept} if hasattr(reader, "name") else {"name": UserFunction.name},
        }

    @classmethod
    def from_record(cls, record: Record, state_fn: Callable[[Any], int] | None = None) -> Self:
        """Rebuild what `to_record` gave, with the `state_fn` that it had, if any."""
        arguments = dict(record["read_state"])
        name = arguments.pop("name")
        reader: StateReader
        if name == DiscreteTuple.name:
            reader = DiscreteTuple(tuple((agent, tuple(map(tuple, ranges))) for agent, ranges in arguments["parts"]))
        elif name != UserFunction.name:
            reader = ENCODINGS[name](**arguments)
        elif state_fn is not None:
            reader = UserFunction(state_fn, **arguments)
        else:
            raise ValueError("its spec had a state_fn, which no file holds: pass the same function as state_fn=")
        sets = [UncertaintySet.from_record(each) for each in record["uncertainty"]]
        fields: Record = record | {"read_state": reader, "uncertainty": sets}
        return cls(**fields)


def check_spec(spec: GameSpec) -> GameSpec:
    """Return `spec` if it is one."""
    if not isinstance(spec, GameSpec):
        raise ValueError(f"spec must be a GameSpec, as from GameSpec.from_env(env), not a {type(spec).__name__}")
    return spec


def _ranges(name: str, given: Any, num_agents: int) -> tuple[tuple[float, float], ...]:
    ranges = checks.floats(name, given)
    if ranges.shape not in ((2,), (num_agents, 2)) or not (ranges[..., 0] <= ranges[..., 1]).all():
        raise ValueError(f"{name} must be (lowest, highest), for all or for each of {num_agents} agents: {given!r}")
    return tuple((low, high) for low, high in np.broadcast_to(ranges, (num_agents, 2)).tolist())


def _fail_states(given: Any, num_agents: int, num_states: int) -> tuple[tuple[int, ...], ...]:
    if not isinstance(given, Iterable) or not any(isinstance(each, Iterable) for each in given):
        return (checks.states("fail_states", given, num_states),) * num_agents
    own = tuple(checks.states(f"fail_states[{agent}]", each, num_states) for agent, each in enumerate(given))
    if len(own) != num_agents:
        raise ValueError(f"fail_states must be one list for all or one for each of {num_agents} agents: {given!r}")
    return own
