"""Builds .venv from pyproject.toml and constraints.txt, and again when either changes.

An editable install goes through the symbolic links in .dev, which git does not make on Windows. There .venv gets a
copy of the code, so a change of that counts too.
"""

import errno
import hashlib
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
WINDOWS = sys.platform == "win32"
PYTHON = VENV / ("Scripts/python.exe" if WINDOWS else "bin/python")
CODE = ("agent_core", "app", "widgets", "themes")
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
        if not PYTHON.with_stem("pip3").exists():
            hint = "Install uv, or Python's ensurepip (on Debian and Ubuntu, the package python3-venv)."
            run(PYTHON, "-I", "-m", "ensurepip", hint=hint)
        installer = [str(PYTHON), "-I", "-m", "pip", "install", "--disable-pip-version-check", "--compile"]
    if not WINDOWS:
        installer.append("--editable")
    elif uv:
        installer += ["--reinstall-package", "jace"]
    run(*installer, f".{extras}", "--quiet", "-c", "constraints.txt", hint="The installer's message is above.")


@contextmanager
def locked() -> Iterator[None]:
    """Wait for any other run of this script."""
    with Path(__file__).open("rb") as lock:
        if WINDOWS:
            import msvcrt

            lock.seek(1 << 20)  # Beyond the text, which a lock there would keep Python from reading.
            while True:
                try:
                    msvcrt.locking(lock.fileno(), msvcrt.LK_LOCK, 1)
                    break
                except OSError as error:
                    if error.errno != errno.EDEADLOCK:  # It gives up every ten seconds.
                        raise
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def main() -> None:
    inputs = [str(ROOT).encode(), *((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))]
    if WINDOWS:
        files = sorted(path for name in CODE for path in (ROOT / name).rglob("*") if "__pycache__" not in path.parts)
        inputs += [f"{path} {path.stat().st_mtime_ns}".encode() for path in files if path.is_file()]
    digest = hashlib.sha256(b"\0".join(inputs)).hexdigest()
    extras = "[dev]" if sys.argv[1:] == ["dev"] else ""
    with locked():
        stamp = STAMP.read_text("utf-8") if STAMP.exists() and PYTHON.exists() else ""
        if stamp.splitlines()[1:] not in ([], [str(ROOT)]) or (VENV.exists() and not PYTHON.exists()):
            shutil.rmtree(VENV)  # The checkout moved or its Python went: the scripts in it name the old paths.
        if not stamp.startswith(digest + extras):
            install(extras)
            STAMP.write_text(f"{digest}{extras}\n{ROOT}", "utf-8")
    # Explicit, because PYTHONDONTWRITEBYTECODE may be set, and launch is twice as slow without bytecode.
    if not WINDOWS:
        subprocess.run([PYTHON, "-I", "-m", "compileall", "-qq", *CODE], cwd=ROOT, check=False)


main()
