"""What commands print. Users' text is never read as markup."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fraudline_featurestore.progress import Advance, Progress

if TYPE_CHECKING:
    from fraudline_featurestore.files.staging import Staged


def say(text: str = "") -> None:
    print(text, flush=True)


def complain(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def say_bad_rows(staged: Staged | None, what: str = "rows") -> None:
    if staged and staged.bad_rows:
        say(f"Left out {staged.bad_rows:,} bad {what} of {staged.rows:,}. The first are:")
        for example in staged.examples:
            say(f"  {example}")


def say_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    # Folded, not cut short: a cell may be an id.
    table = Table(*(Column(header, overflow="fold") for header in headers), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 160
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Bars on a terminal; elsewhere a line as each stage starts."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.TaskProgressColumn()
    bars = rich.Progress(*columns, rich.TimeElapsedColumn(), console=console, transient=True)

    def stage(description: str, total: int | None) -> Advance:
        if not console.is_terminal:
            complain(f"{description}...")
        for earlier in bars.task_ids[-1:]:
            bars.update(earlier, total=1, completed=1)
        task = bars.add_task(description, total=total)
        return lambda steps: bars.advance(task, steps)

    if console.is_terminal:
        with bars:
            yield stage
    else:
        yield stage
