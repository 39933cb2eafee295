"""The built-in games, one module each. `drmg.envs.registry` names them."""
