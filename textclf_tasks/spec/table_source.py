"""The `dataset:` block of a task that reads the user's own data."""

from dataclasses import dataclass
from pathlib import Path

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.fields import Fields

_KEYS = (
    *("train", "dev", "test", "text", "label", "label_separator", "encoding"),
    *("hub", "config", "revision", "split_seed", "skip_incomplete"),
)


def check_encoding(name: str) -> None:
    try:
        "".encode(name)
    except LookupError:
        raise TextclfError(
            f"unknown encoding {name!r}; common ones are utf-8, cp1252 and utf-16"
        ) from None


@dataclass(frozen=True)
class TableSource:
    """`train`, `dev` and `test` are paths, or split names when `hub` names a dataset."""

    train: str
    text: str
    label: str
    dev: str = ""
    test: str = ""
    label_separator: str = ""
    encoding: str = "utf-8"
    hub: str = ""
    config: str = ""
    revision: str = ""
    split_seed: int = 0
    skip_incomplete: bool = False

    def __post_init__(self) -> None:
        if self.text.casefold() == self.label.casefold():
            raise TextclfError(f"the text and the label cannot both be the column {self.text!r}")
        check_encoding(self.encoding)

    @property
    def parts(self) -> dict[str, str]:
        """The splits that the user gave, and where each is."""
        given = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: place for split, place in given.items() if place}


def parse_table_source(block: object, folder: Path | None, where: str) -> TableSource:
    fields = Fields(block, _KEYS, f"the dataset of {where}")
    hub = fields.text("hub", "")
    if hub and folder and (folder / hub).is_dir():
        hub = str(folder / hub)

    def locate(key: str, default: str | None) -> str:
        place = fields.text(key, default)
        if hub or not place:
            return place
        path = Path(place).expanduser()
        if folder is None and not path.is_absolute():
            raise TextclfError(
                f"{place!r} is relative to the YAML file of {where}, whose place lm-eval did not "
                "pass on; run the task by name, with --include_path FOLDER"
            )
        return str(folder / path if folder else path)

    return TableSource(
        train=locate("train", None),
        dev=locate("dev", ""),
        test=locate("test", ""),
        text=fields.text("text"),
        label=fields.text("label"),
        label_separator=fields.text("label_separator", ""),
        encoding=fields.text("encoding", "utf-8"),
        hub=hub,
        config=fields.text("config", ""),
        revision=fields.text("revision", ""),
        split_seed=fields.integer("split_seed", 0),
        skip_incomplete=fields.flag("skip_incomplete"),
    )
