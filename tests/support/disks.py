"""Mounts a small private disk for a test."""

import contextlib
import errno
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import opscope


@contextlib.contextmanager
def mounted(size):
    os.mkdir("disk")
    disk = Path("disk").absolute()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("this machine does not allow mounting a small file system")
    try:
        yield disk
    finally:
        opscope.stop()
        subprocess.run(["umount", "--lazy", disk], check=True)


def names_size():
    """Returns the size of an empty recording, which holds every name that this process has seen in earlier tests."""
    with opscope.profile("names.opscope"):
        pass
    size = os.path.getsize("names.opscope")
    os.remove("names.opscope")
    return size


def used(disk):
    return shutil.disk_usage(disk).used


def fill(disk, leaving=0):
    try:
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))
    except OSError as error:  # A running recording may take some of the space meanwhile.
        if error.errno != errno.ENOSPC:
            raise
