import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import drmg

ROOT = Path(__file__).parents[1]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (drmg, drmg.envs, drmg.learners, drmg.wrappers)
    for name in module.__all__
    if inspect.isclass(getattr(module, name)) or inspect.isfunction(getattr(module, name))
}


def test_importing_compiles_nothing_and_loads_nothing_heavy(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = """
import sys
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    import drmg
heavy = {"matplotlib", "PIL", "pandas", "scipy.optimize", "scipy.special", "distributed", "pyspiel"}
print(len(passes.buffer), *sorted(heavy & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True).stdout.split() == [
        b"0"
    ]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_is_documented(name):
    public = PUBLIC[name]
    members = [member for key, member in vars(public).items() if key[0] != "_" and inspect.isfunction(member)]
    assert public.__doc__
    assert [member.__name__ for member in members if not inspect.getdoc(getattr(public, member.__name__))] == []


def test_the_citation_and_changelog_name_this_version():
    assert f"version: {drmg.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    assert f"## {drmg.__version__}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")
