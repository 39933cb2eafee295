"""A distributionally robust Markov game."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from drmg.game import inputs, reach
from drmg.game.horizon import MAX_HORIZON, Horizon, Sizes, checked_discount, step_axis
from drmg.game.inputs import Outcomes
from drmg.game.layout import Layout, Legal
from drmg.game.names import agent_names, checked_agent_names, checked_names, named_state
from drmg.game.observations import Origin
from drmg.game.overview import game_line, game_tables
from drmg.game.reach import ENDED, PossibleStates, ReachKind
from drmg.game.rows import Entries, Rows, build_rows
from drmg.support import checks
from drmg.support.arrays import BoolArray, FloatArray, Immutable
from drmg.support.checksums import bytes_checksum
from drmg.support.display import Listing
from drmg.support.storage import PathLike, Record, write_archive
from drmg.uncertainty import UncertaintySet
from drmg.uncertainty.parsing import NOMINAL, Uncertainty, as_sets


class Game(Sizes, Immutable):
    """A tabular game of n agents, H steps and S states, with an uncertainty set per agent.

    Args:
        transitions: `(H, S, *A, S)`, where `*A` is one axis per agent.
        rewards: `(n, H, S, *A)`, or `(n, H, S, *A, S)` where they depend on the next state.
        uncertainty: A set, or a list with one per agent. The default has radius 0.
        initial: The start state, or a distribution `(S,)`.
        terminal: States that end the episode when entered. They are worth 0, and their own rows are ignored.
        legal: One mask per agent, `(S, A_i)`, or `(H, S, A_i)` where steps differ: true where it may take the action.
            The rows of illegal actions are ignored.
        discount: What a reward is worth for each step that it comes later, in (0, 1].

    Attributes:
        horizon: H; None in an endless game.
        num_states: S.
        num_actions: Each agent's number of actions.
        uncertainty: Each agent's set.
        initial: `(S,)`, the distribution of the start state.
        terminal: The terminal states, ascending.
        legal: One boolean array per agent, which broadcasts to `(H, S, A_i)`.
        discount: The discount.
        is_stationary: Whether all steps share one table.
        reach: Where a set that leaves the support may send play, as a mask `(H or 1, S + 1)`. It marks the states that
            can occur at each step, and in its last column whether play can have ended by then.
        reach_kind: "anywhere" or "by step"; or "unstated" or "support", which refuse such a set.
        stated: What it states beside the nominal probabilities: "intervals", "scenarios" or nothing.
        max_horizon: The most steps that the rows describe; None if they describe any number.
        samples: If its probabilities are only estimates, from how many draws a row; else None.
        state_names: The states' names, if they have any.
        action_names: Each agent's action names, if they have any.
        agent_names: The agents' names, if they have any. Environments still call them `player_0`, `player_1`, ...
    """

    horizon: Horizon
    num_states: int
    num_actions: tuple[int, ...]
    uncertainty: tuple[UncertaintySet, ...]
    initial: FloatArray
    terminal: tuple[int, ...]
    legal: Legal
    discount: float
    is_stationary: bool
    reach: BoolArray
    reach_kind: ReachKind
    max_horizon: int | None
    stated: str = ""
    samples: int | None = None
    agent_names: tuple[str, ...] | None = None
    state_names: tuple[str, ...] | None = None
    action_names: tuple[tuple[str, ...], ...] | None = None
    rows: Rows
    #: The observations of the env that it was imported from, if any.
    origin: Origin | None = None
    #: Gives the `drmg.envs.board.Board` of a state, if the game has a look of its own.
    board: Callable[[int], Any] | None = None
    #: Gives the distances between its states, `(S, S)`, if it has any of its own.
    distances: Callable[[], FloatArray] | None = None

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        uncertainty: Uncertainty = NOMINAL,
        initial: ArrayLike = 0,
        terminal: Sequence[int] = (),
        *,
        legal: Sequence[ArrayLike] | None = None,
        discount: float = 1.0,
    ) -> None:
        terminal = inputs.rereadable(terminal)
        entries, layout, kind = inputs.dense_entries(transitions, rewards, None, legal, terminal)
        self._build(entries, layout, kind, layout.shape[0], uncertainty, initial, terminal, legal, discount)

    @classmethod
    def stationary(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike,
        horizon: int | None,
        uncertainty: Uncertainty = NOMINAL,
        initial: ArrayLike = 0,
        terminal: Sequence[int] = (),
        *,
        legal: Sequence[ArrayLike] | None = None,
        discount: float = 1.0,
    ) -> Self:
        """A game whose steps share one table: transitions `(S, *A, S)`, rewards `(n, S, *A)` or `(n, S, *A, S)`.

        With `horizon=None` it is endless, and needs a discount below 1.
        """
        terminal = inputs.rereadable(terminal)
        entries, layout, kind = inputs.dense_entries(transitions, rewards, step_axis(horizon), legal, terminal)
        return cls.__new__(cls)._build(entries, layout, kind, horizon, uncertainty, initial, terminal, legal, discount)

    @classmethod
    def from_outcomes(
        cls,
        *,
        state: ArrayLike,
        actions: ArrayLike,
        probability: ArrayLike | None = None,
        next_state: ArrayLike,
        rewards: ArrayLike,
        horizon: int | None,
        step: ArrayLike | None = None,
        ends: ArrayLike | None = None,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        scenarios: ArrayLike | None = None,
        num_states: int | None = None,
        num_actions: Sequence[int] | None = None,
        uncertainty: Uncertainty = NOMINAL,
        initial: ArrayLike = 0,
        terminal: Sequence[int] = (),
        legal: Sequence[ArrayLike] | None = None,
        discount: float = 1.0,
        padded: bool = False,
    ) -> Self:
        """A game from columns with one entry for each of N outcomes, in any order. It builds no dense table.

        Args:
            state: `(N,)`.
            actions: `(N, n)`.
            probability: `(N,)`. Equal outcomes of a row are added up. With `low` and `high` it is by default the same
                share of the way between them in each outcome of a row; with `scenarios`, the first one's.
            next_state: `(N,)`.
            rewards: `(N, n)`.
            horizon: H; or None for an endless game, which needs a discount below 1.
            step: `(N,)`. Without it the game is stationary.
            ends: `(N,)`, whether the outcome ends the episode.
            low: `(N,)`, the least that each probability may be.
            high: `(N,)`, the most.
            scenarios: `(N, K)`, each outcome's probability in each of K scenarios.
            num_states: S; by default the largest state plus 1.
            num_actions: One count per agent; by default its largest action plus 1.
            uncertainty: As for `Game`; but by default `Intervals(1)` or `Scenarios(1)`, where those are given.
            initial: As for `Game`.
            terminal: As for `Game`. These states need no outcomes.
            legal: As for `Game`. By default, an agent's legal actions in a state are those that have outcomes there.
            discount: As for `Game`.
            padded: Whether outcomes of probability 0 only fill the columns up. Otherwise they are part of the game, and
                `TV` and `Contamination` may give them probability.
        """
        terminal = inputs.rereadable(terminal)
        given = Outcomes(step, state, actions, probability, next_state, rewards, ends, low, high, scenarios)  # type: ignore[arg-type]
        entries, layout = inputs.sparse_entries(given, horizon, num_states, num_actions)
        ended = inputs.terminal_mask(checks.states("terminal", terminal, layout.num_states), layout.num_states)
        if legal is None:
            legal = inputs.listed_actions(entries.row, layout, ended)
        entries, layout = inputs.legal_part(entries, layout, step_axis(horizon), ended, legal)
        if checks.flag("padded", padded):
            entries = entries.take((entries.probability != 0) | entries.numbers.any(axis=1))
        game, kind = cls.__new__(cls), ReachKind.ANYWHERE
        game._set(stated=given.stated)
        uncertainty = f"{given.stated}:1" if given.stated and uncertainty is NOMINAL else uncertainty
        return game._build(entries, layout, kind, horizon, uncertainty, initial, terminal, legal, discount)

    def _build(
        self,
        entries: Entries,
        layout: Layout,
        kind: ReachKind,
        horizon: int | None,
        uncertainty: Uncertainty,
        initial: ArrayLike,
        terminal: Sequence[int],
        legal: Sequence[ArrayLike] | None,
        discount: float,
    ) -> Self:
        self._set(horizon=horizon and int(horizon), num_states=layout.num_states, num_actions=layout.num_actions)
        self._set(terminal=checks.states("terminal", terminal, self.num_states))
        if layout.legal is None:
            entries, layout = inputs.legal_part(entries, layout, self.num_steps, self.terminal_mask, legal)
        self._set(is_stationary=layout.steps is None, legal=layout.legal, discount=checked_discount(discount, horizon))
        self._set(initial=inputs.initial_distribution(initial, self.terminal_mask))
        self._set(reach_kind=kind, max_horizon=layout.steps)
        self._set(uncertainty=self._checked_sets(uncertainty))
        self._set(rows=build_rows(entries, layout, self.terminal_mask, self.stated))
        self._set(reach=self._anywhere())
        return self

    def _checked_sets(self, uncertainty: Uncertainty) -> tuple[UncertaintySet, ...]:
        sets = as_sets(uncertainty, self.num_agents)
        for each in sets:
            if each.needs not in ("", self.stated):
                how = "low and high" if each.needs == "intervals" else "drmg.from_scenarios"
                raise ValueError(f"{each!r} needs a game that states its {each.needs}, such as one made with {how}")
            radii = each.row_radii(self.num_steps, self.num_states, self.num_actions)
            reach.check_set(self.reach_kind, each, radii, self.horizon)
        return self.fitted(sets, getattr(self, "uncertainty", sets))

    def fitted(self, sets: Sequence[UncertaintySet], replaced: Sequence[UncertaintySet]) -> tuple[UncertaintySet, ...]:
        """The sets, of which one that lacks distances gets those of the set that it replaces, or else the game's."""

        fitted: dict[tuple[int, int], UncertaintySet] = {}  # so that agents share one table
        keys = [(id(each), id(old.distance)) for each, old in zip(sets, replaced, strict=True)]
        for key, each, old in zip(keys, sets, replaced, strict=True):
            if key not in fitted:
                fitted[key] = each.fitted(self.num_states, self.distances if old.distance is None else old.distance)
        return tuple(fitted[key] for key in keys)

    def _anywhere(self) -> BoolArray:
        return reach.anywhere(self.num_states, bool(self.rows.ends[: self.outcomes_before_last_step].any()))

    @property
    def ends_early(self) -> bool:
        """Whether an episode can end before the horizon ends it."""
        return bool(self.reach[-1, ENDED])

    @property
    def is_by_step(self) -> bool:
        """Whether `reach` says what can occur at each step, and not just that anything can."""
        return self.reach_kind is ReachKind.BY_STEP or len(self.reach) > 1 or not self.reach[0, :ENDED].all()

    @property
    def possible_states(self) -> PossibleStates:
        """For each step, the states that can occur at it; None if all can at every step."""
        return reach.lists_of(self.reach[:, :ENDED])

    @property
    def agents(self) -> tuple[str, ...]:
        """`("player_0", "player_1", ...)`."""
        return agent_names(self.num_agents)

    @property
    def agent_labels(self) -> tuple[str, ...]:
        """What summaries and figures call the agents: their names, or else `agents`."""
        return self.agent_names or self.agents

    @property
    def terminal_mask(self) -> BoolArray:
        """`(S,)`, true at the terminal states."""
        return inputs.terminal_mask(self.terminal, self.num_states)

    @property
    def layout(self) -> Layout:
        """How `rows` are numbered."""
        return Layout(None if self.is_stationary else self.horizon, self.num_states, self.num_actions, self.legal)

    @property
    def outcomes_before_last_step(self) -> int:
        """How many leading outcomes of `rows` can happen with a step still to play."""
        if self.is_stationary and self.horizon != 1:
            return len(self.rows.ends)
        return int(self.rows.start[self.layout.row(self.horizon - 1, 0, 0)])

    def agent_number(self, agent: str | int) -> int:
        """The number of an agent that is given by number, as `player_0`, or by its own name."""
        if isinstance(agent, str):
            numbers = {name: at for names in (self.agent_labels, self.agents) for at, name in enumerate(names)}
            return numbers[checks.choice("agent", agent, tuple(numbers))]
        return checks.integer("agent", agent, 0, self.num_agents - 1)

    def state_number(self, state: str | int) -> int:
        """The number of a state that is given by name or number."""
        if isinstance(state, str):
            return named_state(self.state_names or (), state)
        return checks.integer("state", state, 0, self.num_states - 1)

    def with_uncertainty(self, uncertainty: Uncertainty) -> Self:
        """The same game under other sets. It shares this game's memory."""
        return self._with(uncertainty=self._checked_sets(uncertainty))

    def with_horizon(self, horizon: int | None) -> Self:
        """The same stationary game, over another number of steps; with None, endless. It keeps its kind of reach.

        But an endless game has no steps, so there a reach by step becomes unstated.
        """
        if horizon != self.horizon and not self.is_stationary:
            raise ValueError(
                f"the game has its own rows for each of {self.horizon} steps, so its horizon cannot be {horizon}"
            )
        inputs.check_size(horizon, self.num_states, self.num_actions)
        if self.max_horizon and (horizon is None or horizon > self.max_horizon):
            raise ValueError(
                f"the game holds only the states of its first {self.max_horizon} step(s), so its horizon cannot be"
                f" {horizon}: import it again"
            )
        game = self._with(horizon=horizon and int(horizon), discount=checked_discount(self.discount, horizon))
        if not self.is_by_step:
            return game.with_reach(self.reach_kind)
        if horizon is None:
            return game.with_reach(ReachKind.UNSTATED if self.reach_kind is ReachKind.BY_STEP else self.reach_kind)
        return game.with_reach(self.reach_kind, game.reach_of_play(self.reach))

    def with_names(
        self,
        states: Sequence[str] | None = None,
        actions: Sequence[Sequence[str]] | None = None,
        agents: Sequence[str] | None = None,
    ) -> Self:
        """The same game with names for its S states, each agent's actions or its n agents. Other names stay."""
        states, actions = checked_names(states, actions, self.num_states, self.num_actions)
        return self._with(
            state_names=states or self.state_names,
            action_names=actions or self.action_names,
            agent_names=self.agent_names if agents is None else checked_agent_names(agents, self.agents),
        )

    def with_possible_states(self, states: Sequence[Iterable[int]] | None) -> Self:
        """The same game, in which `TV` and `Contamination` move play only to the `states` listed for each step.

        The lists must hold the starts, and all that a listed state leads to. The adversary may end the episode once
        play can have ended, or a terminal state is listed. None allows every state at every step.
        """
        kind = ReachKind.ANYWHERE if states is None else ReachKind.BY_STEP
        mask = None if states is None else self.reach_within(reach.mask_of(states, self.horizon, self.num_states))
        return self.with_reach(self.reach_kind if self.reach_kind is ReachKind.SUPPORT else kind, mask)

    def with_reach(self, kind: ReachKind, mask: BoolArray | None = None, max_horizon: int | None = None) -> Self:
        """The same game with a `reach` that is taken on trust; by default, anywhere."""
        mask = self._anywhere() if mask is None else np.array(mask, bool, order="C")
        game = self._with(reach_kind=kind, reach=mask, max_horizon=max_horizon or self.max_horizon)
        return game.with_uncertainty(self.uncertainty)

    def reach_of_play(self, first: BoolArray | None = None) -> BoolArray:
        """The mask of all that play can reach from the start, or from the `first` layers of a mask."""
        first = np.append(self.initial > 0, False)[None] if first is None else first
        return reach.continued(first, self.horizon, self.rows, self.layout, self.terminal_mask)

    def reach_within(self, possible: BoolArray, earliest_end: int = MAX_HORIZON) -> BoolArray:
        """The mask of the `possible` states, `(H, S)`, which play must keep to. It ends no later than play can."""
        terminal = self.terminal_mask
        real_end = reach.first_end(possible, self.rows, self.layout, self.initial > 0, self.state_names)
        listed_ends = np.flatnonzero(possible[1:, terminal].any(axis=1)) + 1
        return reach.by_step(possible, terminal, min(earliest_end, real_end, *listed_ends[:1]))

    def with_discount(self, discount: float) -> Self:
        """The same game with another discount."""
        return self._with(discount=checked_discount(discount, self.horizon))

    def with_slips(self, probability: ArrayLike) -> Self:
        """The game in which each agent's action is replaced, that often, by one drawn uniformly from its legal ones.

        Agents slip independently, and earn what the replaced actions earn. `probability` is for all, or one per agent.
        """
        given, game = checks.floats("the probability of a slip", probability), self
        if given.shape not in ((), (self.num_agents,)) or not ((given >= 0) & (given <= 1)).all():
            raise ValueError(
                f"the probability of a slip must be from 0 to 1, for all or for each of {self.num_agents} agents, not"
                f" {probability!r}"
            )
        for agent, chance in enumerate(np.broadcast_to(given, self.num_agents).tolist()):
            if chance > 0:
                game = game.with_outcomes(inputs.slipped(game.outcomes(), agent, self.legal[agent], chance))
        return self._with(rows=game.rows)

    def as_team(self, weights: ArrayLike | None = None) -> Self:
        """The game in which all agents are paid the sum of their rewards, each times its weight.

        Its "team" solution is the social optimum, against one adversary of that sum. The agents must share one set.
        """
        given = np.ones(self.num_agents) if weights is None else checks.per_agent("weights", weights, self.num_agents)
        outcomes = self.outcomes()
        shared = np.repeat((outcomes.rewards * given).sum(axis=1, keepdims=True), self.num_agents, axis=1)
        team = self._with(rows=self.with_outcomes(outcomes._replace(rewards=shared)).rows)
        team.check_team()
        return team

    def with_board(self, board: Callable[[int], Any] | None) -> Self:
        """The same game, which envs and `explain` draw as `board(state)`, from a state's number. No file holds it."""
        if board is not None and not callable(board):
            raise ValueError(f"board must be a function from a state's number to a Board, not {board!r}")
        return self._with(board=board)

    def with_distances(self, distances: Callable[[], FloatArray] | None) -> Self:
        """The same game, in which a `Wasserstein` ball without distances gets `distances()`. No file holds them."""
        return self._with(distances=distances)

    def with_samples(self, samples: int | None) -> Self:
        """The same game, which says that it is an estimate from so many draws a row."""
        return self._with(samples=None if samples is None else checks.integer("samples", samples, 1))

    def with_origin(self, origin: Origin | None) -> Self:
        """The same game, remembering the observations of the env that it was imported from."""
        return self._with(origin=origin)

    def with_outcomes(self, outcomes: Outcomes) -> Self:
        """A game with other outcomes, and this one's sizes, start, legal actions, kind of reach, sets and so on."""
        settings: Record = {**self._settings(), "legal": self.legal, "uncertainty": self.uncertainty}
        game = self.from_outcomes(**outcomes._asdict(), **settings)
        game = game.with_reach(self.reach_kind, self.reach if self.is_by_step else None, self.max_horizon)
        game = game.with_names(self.state_names, self.action_names, self.agent_names)
        return game.with_board(self.board).with_distances(self.distances).with_samples(self.samples)

    def _with(self, **fields: Any) -> Self:
        game = copy.copy(self)
        game._set(**fields)
        return game

    def outcomes(self) -> Outcomes:
        """Every outcome, as the columns that `from_outcomes` takes."""
        rows = self.rows
        step, state, joint_action = self.layout.place(rows.owners())
        return Outcomes(
            step=None if self.is_stationary else step,
            state=state,
            actions=self.layout.actions(joint_action),
            probability=rows.probability,
            next_state=rows.next_state.astype(np.int64),
            rewards=rows.rewards,
            ends=rows.ends,
            low=rows.numbers[:, 0] if self.stated == "intervals" else None,
            high=rows.numbers[:, 1] if self.stated == "intervals" else None,
            scenarios=rows.numbers if self.stated == "scenarios" else None,
        )

    def check_team(self) -> None:
        """Refuse the game as a team's if its agents differ in their sets or rewards."""
        if len(set(self.uncertainty)) > 1:
            raise ValueError(f"a team shares one uncertainty set, but the agents have {list(self.uncertainty)}")
        rows = self.rows
        differs = (rows.rewards != rows.rewards[:, :1]).any(axis=1)
        if differs.any():
            outcome = np.argmax(differs)
            place = self.layout.describe(rows.owners()[outcome])
            raise ValueError(f"a team shares its rewards, but at {place} they are {rows.rewards[outcome].tolist()}")

    def checksum(self) -> str:
        """A SHA-256 of the sizes, discount, start and outcomes. Sets, reach and names do not enter."""
        sizes = (self.horizon, self.layout[:3], self.terminal, *([self.discount] if self.discount < 1 else []))
        return bytes_checksum([repr(sizes).encode(), *(array.data for array in (self.initial, *self.rows))])

    def _settings(self) -> Record:
        """Arguments of `from_outcomes`. The legal actions are those that have outcomes."""
        names = ("horizon", "num_states", "num_actions", "initial", "terminal", "discount")
        return {name: getattr(self, name) for name in names}

    def save(self, path: PathLike) -> None:
        """Write the game to an `.npz` file, which `drmg.load` reads."""
        record = {
            "arguments": self._settings() | self.outcomes()._asdict(),
            "uncertainty": [each.to_record() for each in self.uncertainty],
            "names": {"states": self.state_names, "actions": self.action_names, "agents": self.agent_names},
            "reach": {"kind": self.reach_kind, "mask": self.reach, "max_horizon": self.max_horizon},
            "samples": self.samples,
        }
        write_archive(path, "game", record)

    def to_table(self, path: PathLike) -> None:
        """Write the game to a CSV file with one line per outcome, which `drmg.read_table` reads back."""
        from drmg.importers.tables.writing import write_table

        write_table(self, path)

    @classmethod
    def from_record(cls, stored: Record) -> Self:
        """Rebuild what `save` stored."""
        sets = [UncertaintySet.from_record(each) for each in stored["uncertainty"]]
        game = cls.from_outcomes(**stored["arguments"], uncertainty=sets).with_names(**stored["names"])
        game = game.with_samples(stored["samples"])
        mask = checks.flags("the reach", stored["reach"]["mask"])
        if mask.shape not in ((1, game.num_states + 1), (game.num_steps, game.num_states + 1)):
            raise ValueError(f"the reach must have shape (H or 1, S + 1), not {mask.shape}")
        return game.with_reach(ReachKind(stored["reach"]["kind"]), mask, stored["reach"]["max_horizon"])

    def _tables(self) -> list[Listing]:
        return game_tables(self)

    def __repr__(self) -> str:
        return game_line(self)


def check_game(game: Game) -> Game:
    """Return `game` if it is one."""
    if not isinstance(game, Game):
        raise ValueError(f"game must be a drmg.Game, such as env.unwrapped.game, not a {type(game).__name__}")
    return game
