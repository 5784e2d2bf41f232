"""Makes the recordings of a large job from those of a small one, by rewriting their labels and clocks.

It follows docs/format.md, and uses none of opscope's code.
"""

from __future__ import annotations

import random
import struct
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

FILE_HEADER = struct.Struct("<8sIIQ")
BLOCK_HEADER = struct.Struct("<IIHHII")
ENTRY_HEADER = struct.Struct("<II")
CLOCK = struct.Struct("<Qqq")
JOURNAL_BLOCK, CLOCK_ENTRY, METADATA_ENTRY = 1, 2, 3


class Copy:
    """Rewrites a recording as if from another host, whose clock starts `skew_ns` ahead and runs fast by `drift`."""

    def __init__(self, labels: Mapping[str, object], skew_ns: int = 0, drift: float = 0) -> None:
        self._labels = {key.encode(): str(value).encode() for key, value in labels.items()}
        self._skew_ns, self._drift = skew_ns, drift
        self._start_ns: int | None = None

    def _entry(self, kind: int, body: bytes) -> bytes:
        if kind == CLOCK_ENTRY:
            ticks, monotonic_ns, wall_ns = CLOCK.unpack(body)
            self._start_ns = self._start_ns or monotonic_ns
            gained_ns = round((monotonic_ns - self._start_ns) * self._drift)
            body = CLOCK.pack(ticks, monotonic_ns + gained_ns, wall_ns + gained_ns + self._skew_ns)
        elif kind == METADATA_ENTRY and (key := body.partition(b"\0")[0]) in self._labels:
            body = key + b"\0" + self._labels[key]
        return ENTRY_HEADER.pack(kind, len(body)) + body

    def _journal(self, magic: int, payload: bytes) -> bytes:
        entries, at = [], 0
        while at < len(payload):
            kind, size = ENTRY_HEADER.unpack_from(payload, at)
            at += ENTRY_HEADER.size + size
            entries.append(self._entry(kind, payload[at - size : at]))
        payload = b"".join(entries)
        checked = BLOCK_HEADER.pack(magic, 0, JOURNAL_BLOCK, 0, len(payload), zlib.crc32(payload))[8:]
        return struct.pack("<II", magic, zlib.crc32(checked)) + checked + payload

    def of(self, recording: bytes, run_id: int) -> bytes:
        parts, at = [FILE_HEADER.pack(*FILE_HEADER.unpack_from(recording)[:3], run_id)], FILE_HEADER.size
        while at < len(recording):
            magic, _, kind, summary_size, payload_size, _ = BLOCK_HEADER.unpack_from(recording, at)
            end = at + BLOCK_HEADER.size + summary_size + payload_size
            is_journal = kind == JOURNAL_BLOCK
            parts.append(self._journal(magic, recording[end - payload_size : end]) if is_journal else recording[at:end])
            at = end
        return b"".join(parts)


def generate(folder: Path, usual: Sequence[Path], slow: Path, world_size: int, slow_rank: int) -> None:
    """Eight ranks share a host, and the hosts' clocks are up to 5 s apart and drift by up to 100 ppm."""
    folder.mkdir()
    originals = [path.read_bytes() for path in usual]
    for rank in range(world_size):
        host = random.Random(rank // 8)
        labels = {"rank": rank, "world_size": world_size, "host": f"host-{rank // 8}"}
        copy = Copy(labels, host.randrange(-(5 * 10**9), 5 * 10**9), host.uniform(-1e-4, 1e-4))
        original = slow.read_bytes() if rank == slow_rank else originals[rank % len(originals)]
        (folder / f"{rank}.opscope").write_bytes(copy.of(original, rank + 1))
