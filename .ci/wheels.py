"""Check that tracermap and its extras install without a compiler on every supported system. It needs uv.

pip takes the newest release even where that has no wheel. So each system is first resolved freely, and then those very
releases must resolve to wheels alone.
"""

import os
import subprocess
import sys
from pathlib import Path

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
SYSTEMS = {
    "x86_64-manylinux_2_28": PYTHONS,
    "aarch64-manylinux_2_28": PYTHONS,
    "x86_64-pc-windows-msvc": PYTHONS,
    "aarch64-apple-darwin": PYTHONS,
    "x86_64-apple-darwin": PYTHONS[:-1],  # numba ended its wheels for Intel Macs before Python 3.14
}
PROJECT = Path(__file__).parents[1] / "pyproject.toml"


def problem(system, python):
    resolve = ["uv", "pip", "compile", "--quiet", "--no-python-downloads"]
    resolve += ["--python-platform", system, "--python-version", python]
    how = {"capture_output": True, "text": True, "env": os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"}}
    newest = subprocess.run([*resolve, "--extra", "test", PROJECT], check=False, **how)
    if newest.returncode:
        return newest.stderr
    wheels = subprocess.run([*resolve, "--only-binary", ":all:", "-"], input=newest.stdout, check=False, **how)
    return wheels.stderr if wheels.returncode else ""


if __name__ == "__main__":
    problems = {(system, python): problem(system, python) for system, pythons in SYSTEMS.items() for python in pythons}
    for (system, python), text in problems.items():
        print(f"{system}, Python {python}: {text or 'wheels alone'}")
    sys.exit(any(problems.values()))
