"""The `dataset:` block of a task that reads the user's own data."""

import os
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from textclf_tasks.errors import TextclfError
from textclf_tasks.spec.fields import Fields

SPLITS = "train", "dev", "test"
NO_DELIMITER = "\x1f"  # which no text holds
DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "none": NO_DELIMITER}


@dataclass(frozen=True, kw_only=True)
class FileLayout:
    """The settings for reading a file that cannot always be told from the file itself."""

    encoding: str = "utf-8"
    delimiter: str = ""
    no_header: bool = False
    plain_quotes: bool = False

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise TextclfError(
                f"unknown encoding {self.encoding!r}; common ones are utf-8, cp1252 and utf-16"
            ) from None
        if len(self.separator) > 1 or self.separator in ('"', " ", "\n", "\r"):
            raise TextclfError(
                f"{self.delimiter!r} cannot be a delimiter; give one character that is no space "
                f"or quotation mark, or one of: {', '.join(DELIMITERS)}"
            )

    @property
    def separator(self) -> str:
        return (DELIMITERS | {"\\t": "\t"}).get(self.delimiter.lower(), self.delimiter)


@dataclass(frozen=True)
class TableSource(FileLayout):
    """The user's data. `train`, `dev` and `test` hold paths, or split names if `hub` is set."""

    train: tuple[str, ...]
    text: tuple[str, ...]
    label: tuple[str, ...]  # one column, or a column of 0 and 1 for each label
    dev: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    split_column: str = ""
    label_separator: str = ""
    class_names: tuple[tuple[str, str], ...] = ()  # a value in the data, and its class
    hub: str = ""
    config: str = ""
    revision: str = ""
    split_seed: int = 0
    keep_overlap: bool = False  # Dev and test rows that copy training rows are scored too.
    skip_incomplete: bool = False
    # The shares of the training file that become the splits which are not given.
    test_share: float = 0.2
    dev_share: float = 0.1
    stable_split: bool = False  # A row's split, id and place follow from its text alone.
    pinned: tuple[tuple[str, str], ...] = ()  # a text's digest, and the split that it is kept in

    def __post_init__(self) -> None:
        super().__post_init__()
        columns = [name.casefold() for name in self.text]
        for label in (name for name in self.label if name.casefold() in columns):
            raise TextclfError(f"the text and the label cannot both be the column {label!r}")
        if sum(self.held_out.values()) >= 1:
            raise TextclfError("test_share and dev_share leave nothing to train on; lower them")
        for places in (*self.parts.values(), self.label):
            if len(set(places)) < len(places):
                raise TextclfError(
                    f"name {os.path.normpath(max(places, key=places.count))} only once"
                )
        if not columns or len(set(columns)) < len(columns):
            raise TextclfError(f"name each text column once, and not as {list(self.text)}")
        if len(columns) > 1 and {"label", "labels"} & set(self.text):
            raise TextclfError("{label} and {labels} are taken; write that text column as Label(s)")

    @property
    def held_out(self) -> dict[str, float]:
        shares = {"test": self.test_share, "dev": self.dev_share}
        return {split: share for split, share in shares.items() if split not in self.parts}

    @property
    def paths(self) -> list[Path]:
        return [file_and_part(place)[0] for places in self.parts.values() for place in places]

    @property
    def parts(self) -> dict[str, tuple[str, ...]]:
        """Returns the splits that the user gave, and where each is."""
        given = {"train": self.train, "dev": self.dev, "test": self.test}
        return {split: place for split, place in given.items() if place}


def file_and_part(place: str) -> tuple[Path, str]:
    """Splits `data.json#test` into a file and a part of it, unless a file has that very name."""
    file, _, part = place.rpartition("#")
    is_a_part = not Path(place).exists() and bool(file) and Path(file).exists()
    return (Path(file), part) if is_a_part else (Path(place), "")


def as_share(name: str, given: object) -> float:
    text = str(given).strip().replace(",", ".")
    with suppress(ValueError):
        if 0 < (share := float(text.removesuffix("%")) / (100 if "%" in text else 1)) < 1:
            return share
    raise TextclfError(f"{name} must be above 0 and under 1, such as 0.2 or 20%, not {given!r}")


def parse_table_source(block: object, folder: Path | None, where: str) -> TableSource:
    if isinstance(block, dict):  # Stored task files may ask for what now always holds.
        block = {key: value for key, value in block.items() if key != "keep_copies_together"}
    given = Fields(block, (each.name for each in fields(TableSource)), f"the dataset of {where}")
    hub = given.text("hub", "")
    if hub and folder and (folder / hub).is_dir():
        hub = str(folder / hub)

    def locate(place: str) -> str:
        if hub:
            return place
        path = Path(place).expanduser()
        if folder is None and not path.is_absolute():
            raise TextclfError(
                f"{place!r} is relative to the YAML file of {where}, whose place lm-eval did not "
                "pass on; run the task by name, with --include_path FOLDER"
            )
        return str(folder / path if folder else path)

    pinned = Fields(given.get("pinned", {}), SPLITS, f"'pinned' in {given.where}")
    renamed = given.block("class_names", {})
    if not all(isinstance(name, str) and name for name in renamed.values()):
        raise TextclfError(f"'class_names' in {given.where} needs one name for each value")
    return TableSource(
        train=tuple(map(locate, given.texts("train"))),
        dev=tuple(map(locate, given.texts("dev", []))),
        test=tuple(map(locate, given.texts("test", []))),
        text=tuple(given.texts("text")),
        label=tuple(given.texts("label")),
        split_column=given.text("split_column", ""),
        label_separator=given.text("label_separator", ""),
        class_names=tuple(renamed.items()),
        encoding=given.text("encoding", "utf-8"),
        delimiter=given.text("delimiter", ""),
        no_header=given.flag("no_header"),
        plain_quotes=given.flag("plain_quotes"),
        hub=hub,
        config=given.text("config", ""),
        revision=given.text("revision", ""),
        split_seed=given.integer("split_seed", 0),
        keep_overlap=given.flag("keep_overlap"),
        skip_incomplete=given.flag("skip_incomplete"),
        test_share=as_share("test_share", given.get("test_share", TableSource.test_share)),
        dev_share=as_share("dev_share", given.get("dev_share", TableSource.dev_share)),
        stable_split=given.flag("stable_split"),
        pinned=tuple((key, split) for split in SPLITS for key in pinned.texts(split, [])),
    )
