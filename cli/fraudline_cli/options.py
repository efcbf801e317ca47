"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_featurestore.errors import InvalidInputError

if TYPE_CHECKING:
    from fraudline_featurestore.offline.intake import Reading
    from fraudline_training import material

DEFAULT_HOME = Path("fraudline-home")

Home = Annotated[Path, typer.Option(envvar="FRAUDLINE_HOME", help="The workspace folder.")]
Files = Annotated[list[Path], typer.Argument(help="Files, or folders of them.", metavar="FILE...")]
Model = Annotated[str | None, typer.Option(help="By default gcn_lgbm, or the only one trained.")]
Schema = Annotated[
    str | None,
    typer.Option(help="A schema's TOML file, or a layout's name. By default the headers decide."),
]
LabelDelay = Annotated[
    str | None, typer.Option(help="How long after its event a label is known, such as 7d.")
]
Labels = Annotated[Path | None, typer.Option(help="A file of chargebacks or other labels.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1)]
Hindsight = Annotated[
    bool, typer.Option("--hindsight", help="Let later transactions count. For review, not Score.")
]
Encoding = Annotated[str | None, typer.Option(help="Of text files that are not in UTF-8.")]
Sheet = Annotated[str | None, typer.Option(help="Of a workbook that has several.")]


def reading(schema: str | None, label_delay: str | None, time_zone: str | None = None) -> Reading:
    from fraudline_featurestore.files.layouts import LAYOUTS
    from fraudline_featurestore.files.schema import parse_duration
    from fraudline_featurestore.offline.intake import Reading

    if schema is not None and schema.lower() not in LAYOUTS:
        try:
            schema = Path(schema).read_text("utf-8")
        except OSError, UnicodeError:
            raise InvalidInputError(
                f"--schema {schema} is neither a UTF-8 file nor a layout ({', '.join(LAYOUTS)})."
            ) from None
    return Reading(schema, None if label_delay is None else parse_duration(label_delay), time_zone)


def sources(
    files: list[Path] | None,
    labels: Path | None,
    reading: Reading,
    encoding: str | None,
    sheet: str | None,
) -> material.Files:
    from fraudline_featurestore.files.sources import open_files
    from fraudline_training import material

    return material.Files(
        partial(open_files, files, encoding=encoding, sheet=sheet) if files else None,
        partial(open_files, [labels], encoding=encoding) if labels else None,
        reading,
    )
