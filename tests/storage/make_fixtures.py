"""Save a model of each kind in the current format, beside its predictions.

Run it from tests/ as `python -m storage.make_fixtures`, when the format's version changes. The
folders of released versions are never made again: they stand for files that users hold.
"""

import json
from pathlib import Path

from storage.examples import answers, fitted

from tenfill.estimators.loading import ESTIMATORS
from tenfill.storage.archive import VERSION

if __name__ == "__main__":
    folder = Path(__file__).parent / "fixtures" / f"version-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ESTIMATORS:
        model = fitted(name)
        model.save(folder / f"{name}.tenfill")
        (folder / f"{name}.json").write_text(json.dumps(answers(model).tolist()) + "\n")
