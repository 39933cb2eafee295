"""Shows an environment's current step and state."""

from typing import Any

MODES = ("ansi", "human")


def render(env: Any) -> str | None:
    text = f"step {env.current_step} of {env.game.horizon}, state {env.current_state}"
    if env.render_mode == "human":
        print(text)
    return text if env.render_mode == "ansi" else None
