"""A real file system that ignores case."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def ignoring_case(folder, image):
    with image.open("wb") as file:
        file.truncate(8 * 2**20)
    for step in (["mkfs.exfat", image], ["mount", "-t", "exfat-fuse", "-o", "loop", image, folder]):
        if not shutil.which(step[0]) or subprocess.run(step, capture_output=True, check=False).returncode:
            pytest.skip("It takes exfat-fuse, and the right to mount a file.")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
