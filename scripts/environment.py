"""Builds .venv from pyproject.toml and constraints.txt, and again when either changes."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "installed"


def run(*command: str | Path, hint: str) -> None:
    if subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(f"Setting up {VENV} failed. {hint}")


def install(extras: str) -> None:
    print(f"Setting up {VENV} ...")
    uv = shutil.which("uv")
    STAMP.unlink(missing_ok=True)
    if not PYTHON.exists():
        run(sys.executable, "-I", "-m", "venv", "--without-pip", VENV, hint="Python's venv module is needed.")
    if uv:
        installer = [uv, "pip", "install", "--python", str(PYTHON), "--compile-bytecode"]
    else:
        if not (VENV / "bin" / "pip3").exists():
            hint = "Install uv, or Python's ensurepip (on Debian and Ubuntu, the package python3-venv)."
            run(PYTHON, "-I", "-m", "ensurepip", hint=hint)
        installer = [str(PYTHON), "-I", "-m", "pip", "install", "--disable-pip-version-check", "--compile"]
    run(*installer, "--quiet", "-c", "constraints.txt", "-e", f".{extras}", hint="The installer's message is above.")


def main() -> None:
    inputs = [str(ROOT).encode(), *((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))]
    digest = hashlib.sha256(b"\0".join(inputs)).hexdigest()
    extras = "[dev]" if sys.argv[1:] == ["dev"] else ""
    with Path(__file__).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = STAMP.read_text() if STAMP.exists() and PYTHON.exists() else ""
        if stamp.splitlines()[1:] not in ([], [str(ROOT)]) or (VENV.exists() and not PYTHON.exists()):
            shutil.rmtree(VENV)  # The checkout moved or its Python went: the scripts in it name the old paths.
        if not stamp.startswith(digest + extras):
            install(extras)
            STAMP.write_text(f"{digest}{extras}\n{ROOT}")
    # Explicit, because PYTHONDONTWRITEBYTECODE may be set, and launch is twice as slow without bytecode.
    subprocess.run(
        [PYTHON, "-I", "-m", "compileall", "-qq", "agent_core", "app", "widgets", "themes"], cwd=ROOT, check=False
    )


main()
