"""The API reference, from the docstrings. Run `python tests/reference.py` to write docs/reference.md."""

import inspect
import re
from pathlib import Path

import tenfill
from tenfill.report import page, plots

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
INTERNAL = {"fit_problem", "predict_cells"}


def signature(thing):
    """Without annotations, which the docstrings put in words."""
    own = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(thing).parameters.values()
        if p.name != "self"
    ]
    return re.sub(r"\s+", " ", str(inspect.Signature(own)))


def entry(level, name, thing):
    is_called = not isinstance(thing, property) and not (
        inspect.isclass(thing) and issubclass(thing, Exception)
    )
    call = f"{name}{signature(thing)}\n\n" if is_called else ""
    return f"{'#' * level} {name}\n\n```text\n{call}{inspect.getdoc(thing)}\n```\n"


def members(cls):
    for name in sorted(dir(cls)):
        member = inspect.getattr_static(cls, name)
        function = member.fget if isinstance(member, property) else member
        if (
            inspect.isfunction(function)
            and function.__module__.startswith("tenfill.")
            and not name.startswith(("_", "set_"))
        ):
            yield from [] if name in INTERNAL else [(name, member)]


def public():
    for name in tenfill.__all__:
        thing = getattr(tenfill, name)
        if not inspect.ismodule(thing):
            yield name, thing
            continue
        own = [key for key, item in vars(thing).items() if getattr(item, "__module__", "") == thing.__name__]
        for key in getattr(thing, "__all__", own):
            if not key.startswith("_") and callable(item := getattr(thing, key)):
                yield f"{name}.{key}", item
    yield from ((f"report.plots.{name}", getattr(plots, name)) for name in plots.__all__)
    yield "report.page.write_page", page.write_page


def reference():
    parts = [
        "# API reference\n\nMade from the docstrings by `python tests/reference.py`. "
        "Every name is under `tenfill`.\n"
    ]
    told = {}
    for name, thing in sorted(public(), key=lambda pair: (pair[0].count("."), pair[0].lower())):
        parts.append(entry(2, name, thing))
        shared = []
        for key, member in members(thing) if inspect.isclass(thing) else []:
            if told.setdefault(member, name) == name:
                parts.append(entry(3, f"{name}.{key}", member))
            else:
                shared.append(f"[`{key}`](#{f'{told[member]}{key}'.lower().replace('.', '')})")
        parts += [f"It also has {', '.join(shared)}.\n"] if shared else []
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
