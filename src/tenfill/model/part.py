"""What the parts of a model share."""

from dataclasses import fields
from typing import Any, ClassVar


class Part:
    """A frozen dataclass of numbers and arrays, which a model file holds under its `name`.

    `stored` gives the file's names for the leading positional fields, in order. They are part of the format.
    """

    name: ClassVar[str]
    stored: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Any]:
        """The stored fields, under the file's names for them."""
        own = [field for field in fields(self) if not field.kw_only]  # type: ignore[arg-type]
        return {name: getattr(self, field.name) for name, field in zip(self.stored, own, strict=False)}
