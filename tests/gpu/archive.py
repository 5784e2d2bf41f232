"""One zip file of a check's log and traces, small enough to send. The file is valid after each addition."""

import zipfile
import zlib

MOST_BYTES = 15 << 20
ROOM_FOR_TEXT = 1 << 20
MOST_CASE_BYTES = {"passed": 400 << 10, "failed": 3 << 20}
MOST_FILE_BYTES = 64 << 20  # Before compression. A larger one would not fit, and takes long to try.


class Archive:
    def __init__(self, path):
        self.path = path.resolve()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        zipfile.ZipFile(self.path, "w").close()

    def add(self, name, data):
        with zipfile.ZipFile(self.path, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, data)

    def add_case(self, folder, outcome):
        """Takes its smallest files first, and returns the names of those that it had no room for."""
        room = min(MOST_CASE_BYTES[outcome], MOST_BYTES - ROOM_FOR_TEXT - self.path.stat().st_size)
        left_out = []
        for path in sorted((path for path in folder.rglob("*") if path.is_file()), key=lambda p: p.stat().st_size):
            name = str(path.relative_to(folder.parent))
            data = path.read_bytes() if path.stat().st_size <= MOST_FILE_BYTES else None
            if data is None or (size := len(zlib.compress(data))) > room:
                left_out.append(name)
                continue
            self.add(name, data)
            room -= size
        return left_out
