"""A small simulated bank that most tests share, and ways to drive the product in the process."""

import shutil
import sys
import time
from datetime import timedelta
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fraudline_featurestore.kernels.calendar import clock, micros
from fraudline_featurestore.keys import ENTITIES
from fraudline_featurestore.labels import Label
from fraudline_featurestore.offline.ingest import ingest
from fraudline_featurestore.offline.intake import Reading
from fraudline_featurestore.offline.refresh import refresh
from fraudline_featurestore.progress import silent
from fraudline_featurestore.workspace import Workspace
from fraudline_scoring.backfill import backfill
from fraudline_scoring.door import Transaction
from fraudline_scoring.live import LiveScorer, Request
from fraudline_scoring.node_states import refresh_releases
from fraudline_scoring.serving import Serving
from fraudline_training.material import Files
from fraudline_training.simulator import START, simulate
from fraudline_training.train import Course, train

ZONE = "America/New_York"
DELAY = timedelta(days=2)
# The night after the cut, the clocks go forward.
CUT = START.replace(month=3, day=8, tzinfo=ZoneInfo(ZONE)).astimezone(START.tzinfo)
INPUTS = ["transaction_id", "card_id", "merchant_id", "event_time", "amount", "category"]
CARD_PREFIX = "45560000"
BIN = Path(sys.executable).parent


def card(number):
    return f"{CARD_PREFIX}{number:08d}"


@cache
def everything():
    table = simulate(cards=150, days=80, seed=1)
    cards = [card(int(name.removeprefix("card-"))) for name in table["card_id"].to_pylist()]
    return table.set_column(1, "card_id", pa.array(cards))


def later(days=None):
    """The rows that training did not see, without their labels."""
    table = everything().filter(pc.field("event_time").cast(pa.int64()) >= micros(CUT))
    if days:
        table = table.filter(
            pc.field("event_time").cast(pa.int64()) < micros(CUT + timedelta(days))
        )
    return table.select(INPUTS).to_pylist()


def purchase(transaction_id="p1", hours=1.0, **changes):
    return {
        "transaction_id": transaction_id,
        "card_id": card(3),
        "merchant_id": "merchant-5",
        "event_time": CUT + timedelta(hours=hours),
        "amount": 25.0,
        "category": "grocery",
    } | changes


def table_of(rows):
    return pa.Table.from_pylist(rows)


def train_into(home, model="gcn_lgbm", settings=None, **course):
    workspace = Workspace(home)
    brief = {"network_steps": 60} | (settings or {})
    workspace.settings = workspace.settings.model_copy(update=brief)
    files = Files(everything().to_reader, reading=Reading(label_delay=DELAY, time_zone=ZONE))
    return train(workspace, files, Course(model, CUT.isoformat(), **course), clock(), silent)


def copy_home(home, target):
    return Path(shutil.copytree(home, target))


class Bank:
    """A workspace with a live scorer, and no socket."""

    def __init__(self, home, model=""):
        self.workspace = Workspace(home)
        self.serving = Serving.load(self.workspace)
        self.model = self.serving.model(model)
        self.scorer = LiveScorer(self.workspace)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.scorer.close()

    def score(self, rows, now=None):
        now = now or clock()
        admitted = [self.serving.door.admit(transaction(row), now) for row in rows]
        return self.scorer.score([Request(one, self.model) for one in admitted], now)

    def score_punctually(self, rows, size=64):
        """With a refresh before each new day."""
        days, answers = {}, []
        for row in rows:
            days.setdefault(self.workspace.calendar.cutoff(micros(row["event_time"])), []).append(
                row
            )
        for cutoff, day in days.items():
            self.refresh(cutoff)
            for start in range(0, len(day), size):
                answers += self.score(day[start : start + size])
        return answers

    def refresh(self, until):
        for entity in ENTITIES:
            refresh(self.workspace, entity, until, clock())
        refresh_releases(self.workspace, until, clock())

    def report(self, transaction_id, is_fraud, known_time):
        return self.scorer.report([Label(transaction_id, is_fraud, micros(known_time))], clock())

    def ingest(self, table):
        return ingest(self.workspace, table.to_reader(), Reading(), clock(), silent)[1]

    def backfill(self, rows, **options):
        reader = (rows if isinstance(rows, pa.Table) else table_of(rows)).to_reader()
        with backfill(
            self.workspace, self.model, reader, clock(), reading=Reading(), **options
        ) as done:
            return pa.Table.from_batches(done.batches)

    def backfill_scores(self, rows):
        return self.backfill(rows)["score"].to_pylist()


def transaction(row):
    texts = (row.get(name) or "" for name in ("transaction_id", "card_id", "merchant_id"))
    maps = row.get("numbers", {}), row.get("categories", {})
    return Transaction(
        *texts, micros(row["event_time"]), row["amount"], row.get("category") or "", *maps
    )


def scores(answers):
    return [answer.score for answer in answers]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def files_holding(home, text):
    """Parquet is compressed, so it is searched by value."""

    def content(path):
        if path.suffix == ".parquet":
            return str(pq.read_table(path).to_pydict()).encode()
        return path.read_bytes()

    return [path for path in home.rglob("*") if path.is_file() and text.encode() in content(path)]
