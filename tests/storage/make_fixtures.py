"""Save each example in the current format, beside its answers.

Run it from tests/ as `python -m storage.make_fixtures` when a format is released. It writes only absent
files: those of a released version stand for files that users hold, and are never made again.
"""

import json
from pathlib import Path

from storage.examples import EXAMPLES

from tenfill.storage.archive import VERSION

if __name__ == "__main__":
    folder = Path(__file__).parent / "fixtures" / f"version-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, example in EXAMPLES.items():
        if not (path := folder / f"{name}.tenfill").exists():
            model = example.fitted()
            model.save(path, observations=True)
            path.with_suffix(".json").write_text(json.dumps(example.answers(model).tolist()) + "\n")
