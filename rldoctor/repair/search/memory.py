"""The last cure found for a failure, so that `fix --apply` need not repeat the search of the plan that was shown."""

import contextlib
import hashlib
import time
from pathlib import Path

from pydantic import TypeAdapter

from rldoctor import __version__
from rldoctor.base.system.folders import cache_folder
from rldoctor.model.failure import Command
from rldoctor.model.snapshot import Snapshot
from rldoctor.repair.search.moves import Moves
from rldoctor.repair.search.progress import fingerprint

_KEPT_SECONDS = 24 * 3600  # after that, the index may have a nearer release that works
_MOVES = TypeAdapter(Moves)


class Memory:
    """It is only a hint: what it recalls is tried like any other idea before it is believed."""

    def __init__(self, snapshot: Snapshot, command: Command) -> None:
        assert snapshot.run
        assert snapshot.run.failure
        needs = snapshot.project.needs if snapshot.project else []
        situation = (
            __version__,
            snapshot.interpreter.prefix,
            sorted(map(str, snapshot.distributions)),
            command.words,
            [str(need) for need in needs],
            str(Path(command.folder).absolute()),
            fingerprint(snapshot.run.failure),
        )
        digest = hashlib.sha256(ascii(situation).encode()).hexdigest()
        self._file = cache_folder() / "cures" / f"{digest[:32]}.json"

    def recall(self) -> Moves:
        try:
            if not _is_fresh(self._file):
                return ()
            return _MOVES.validate_json(self._file.read_bytes())
        except (OSError, ValueError):
            return ()

    def keep(self, moves: Moves) -> None:
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            for file in self._file.parent.glob("*.json"):
                if not _is_fresh(file):
                    file.unlink()
            self._file.write_bytes(_MOVES.dump_json(moves))


def _is_fresh(file: Path) -> bool:
    return time.time() - file.stat().st_mtime < _KEPT_SECONDS
