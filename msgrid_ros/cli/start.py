"""The `msgrid` executable. It imports only the standard library until it has a Python with torch.

A system colcon binds executables to the system's Python, whatever environment is active.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

LIBRARIES = ("numba", "numpy", "rich", "safetensors", "scipy", "torch", "typer")


def start() -> None:
    active = os.environ.get("VIRTUAL_ENV")
    missing = [name for name in LIBRARIES if not find_spec(name)]
    if missing and active:
        python = Path(active, "bin", "python")
        if python.exists() and python != Path(sys.executable):
            os.execv(python, [str(python), *sys.argv])
    if missing:
        sys.exit(
            f"error: {sys.executable} lacks {', '.join(missing)}. Activate a virtual environment "
            "that has them, and run this again. To make one:\n"
            "  python3 -m venv --system-site-packages ~/msgrid_venv\n"
            "  source ~/msgrid_venv/bin/activate\n"
            "  pip install -r src/msgrid_ros/requirements.txt"
        )
    from msgrid_ros.cli.main import main

    main()
