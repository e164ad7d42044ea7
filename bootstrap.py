"""Install dpsql into .venv, then run the demo or the tests. This needs only Python."""

import argparse
import compileall
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = str(ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))

# What each task installs, and the module that it then runs.
TASKS = {
    "demo": (".", ["dpsql", "demo"]),
    "test": (".[test]", ["pytest", "--numprocesses", "auto", "--dist", "loadgroup"]),
}


def install(task: str, requirement: str) -> None:
    # Once for each state of pyproject.toml, so that later runs start at once and work offline.
    stamp, wanted = ENVIRONMENT / f"{task}.installed", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing dpsql into {ENVIRONMENT}", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if failure := subprocess.call([*pip, "--editable", requirement], cwd=ROOT):
        sys.exit(failure)
    stamp.write_bytes(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for dpsql demo, or for pytest")
    arguments = parser.parse_args()
    requirement, module = TASKS[arguments.task]
    install(arguments.task, requirement)
    # An editable install leaves this to each process, of which the tests start hundreds.
    compileall.compile_dir(ROOT / "dpsql", quiet=1)
    command = [PYTHON, "-m", *module, *arguments.options]
    with subprocess.Popen(command, cwd=ROOT if arguments.task == "test" else None) as process:
        # Ctrl-C is for the child, whose shell cancels a query and carries on.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(process.returncode)


if __name__ == "__main__":
    main()
