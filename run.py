"""Set up a private environment in .venv, then run the tests, a benchmark or any command.

python3 run.py demo
python3 run.py test [pytest arguments]
python3 run.py benchmark [name of a script in benchmarks/]
"""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install_project(target: str) -> None:
    """Install the project, unless this pyproject.toml is installed for this Python."""
    project = (ROOT / "pyproject.toml").read_bytes() + sys.version.encode()
    stamp = ENVIRONMENT / f"installed{target}"
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print("Installing into .venv ...", file=sys.stderr)
    # An environment of another Python version keeps that version's executable unless cleared.
    site_packages = sysconfig.get_path("purelib", "venv", {"base": str(ENVIRONMENT)})
    is_stale = not Path(site_packages).is_dir()
    # Links, as `python -m venv` makes them: copying onto such a link raises SameFileError.
    venv.create(ENVIRONMENT, clear=is_stale, symlinks=os.name != "nt", with_pip=True)
    pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", target]
    subprocess.run([PYTHON, *pip], cwd=ROOT, check=True)
    stamp.write_bytes(project)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 14):  # noqa: UP036  (this script runs before pip can check it)
        sys.exit("neuralrack needs Python 3.14 or later")
    if arguments[:1] == ["test"]:
        install_project(".[test]")
        checks = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])
        for tool, *options in (*checks, ["pytest", "--numprocesses=2", *arguments[1:]]):
            subprocess.run([PYTHON.with_stem(tool), *options], cwd=ROOT, check=True)
    elif arguments[:1] == ["benchmark"]:
        install_project(".[benchmark]")
        name, *script_arguments = arguments[1:] or ["speed"]
        subprocess.run([PYTHON, ROOT / "benchmarks" / f"{name}.py", *script_arguments], check=True)
    else:
        install_project(".")
        subprocess.run([PYTHON.with_stem("neuralrack"), *arguments], check=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
