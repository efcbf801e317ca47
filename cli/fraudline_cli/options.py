"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fraudline_featurestore.errors import InvalidInputError

if TYPE_CHECKING:
    from fraudline_featurestore.offline.intake import Reading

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
Hindsight = Annotated[
    bool, typer.Option("--hindsight", help="Let later transactions count. For review, not Score.")
]
Encoding = Annotated[str | None, typer.Option(help="Of text files that are not in UTF-8.")]
Sheet = Annotated[str | None, typer.Option(help="Of a workbook that has several.")]


def reading(schema: str | None, label_delay: str | None, time_zone: str | None = None) -> "Reading":
    from fraudline_featurestore.files.layouts import LAYOUTS
    from fraudline_featurestore.files.schema import parse_duration
    from fraudline_featurestore.offline.intake import Reading

    if schema is not None and schema.lower() not in LAYOUTS:
        try:
            schema = Path(schema).read_text("utf-8")
        except (OSError, UnicodeError):
            raise InvalidInputError(
                f"--schema {schema} is neither a UTF-8 file nor a layout ({', '.join(LAYOUTS)})."
            ) from None
    return Reading(schema, None if label_delay is None else parse_duration(label_delay), time_zone)
