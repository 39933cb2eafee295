"""Install the wheel, the sdist and a git URL of HEAD, each in an empty environment elsewhere, and use them."""

import os
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}

BESIDE_OTHER_PACKAGES = """
import envs, learners, drmg, pathlib, sys
assert envs.THEIRS and learners.THEIRS and drmg.envs is not envs
assert pathlib.Path(sys.prefix) in pathlib.Path(drmg.__file__).parents
study = {"episodes": 1, "games": [{"id": "drmg/FailState-v0"}], "learners": [{"name": "uniform"}]}
for extra, use in {
    "openspiel": lambda: drmg.from_openspiel("matrix_rps"),
    "dask": lambda: drmg.sweep(study, "study", scheduler="tcp://127.0.0.1:1"),
}.items():
    try:
        use()
    except ImportError as error:
        assert f'pip install ".[{extra}]"' in str(error), error
    else:
        raise AssertionError(f"{extra} should be missing")
"""


def run(*command, cwd=None, **variables):
    subprocess.run(command, cwd=cwd, env=ENVIRONMENT | variables, check=True)


def require(condition, problem):
    if not condition:
        sys.exit(problem)


def check_wheel(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    folders = {name.split("/")[0] for name in names if ".dist-info/" not in name}
    require(folders == {"drmg"} and "drmg/py.typed" in names, f"the wheel holds {sorted(folders)}, or lacks py.typed")


def check_install(source, folder, cache):
    venv.create(folder / "env")
    python, project = folder / "env/bin/python", folder / "project"
    run(sys.executable, "-m", "pip", "--python", python, "install", "-q", source)
    for package in ("envs", "learners"):
        (project / package).mkdir(parents=True)
        (project / package / "__init__.py").write_text("THEIRS = True\n")

    # Permissions do not stop root, so also compare the files before and after.
    (installed,) = folder.glob("env/lib/*/site-packages/drmg")
    run("chmod", "-R", "a-w", installed)
    before = sorted(installed.rglob("*"))
    run(
        python.with_name("drmg"),
        "train",
        "drmg/FailState-v0",
        "--episodes",
        "500",
        "--out",
        "out",
        cwd=project,
        XDG_CACHE_HOME=cache,
    )
    run(python, "-c", BESIDE_OTHER_PACKAGES, cwd=project, XDG_CACHE_HOME=cache)
    require(sorted(installed.rglob("*")) == before, f"running wrote into {installed}")
    require((project / "out/regret.png").is_file(), "drmg train wrote no figure")
    run("chmod", "-R", "u+w", installed)


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        run(sys.executable, "-m", "build", "--outdir", scratch / "dist", ROOT)
        (wheel,), (sdist,) = scratch.glob("dist/*.whl"), scratch.glob("dist/*.tar.gz")
        check_wheel(wheel)
        # The last cache folder cannot be made, since its parent is a file: that run must compile for itself.
        cache = str(scratch / "cache")
        for kind, source, folder in [
            ("wheel", wheel, cache),
            ("sdist", sdist, cache),
            ("git", f"git+{ROOT.as_uri()}", f"{wheel}/cache"),
        ]:
            check_install(source, scratch / kind, folder)
            print(f"{kind}: installs and trains", flush=True)


if __name__ == "__main__":
    main()
