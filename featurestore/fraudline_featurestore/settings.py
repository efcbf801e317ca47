"""Settings: `fraudline.toml` in the workspace, overridden by `FRAUDLINE_*` variables."""

import tomllib
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from fraudline_featurestore.errors import InvalidInputError
from fraudline_featurestore.files.schema import parse_duration


def _duration(value: object) -> object:
    try:
        return parse_duration(value) if isinstance(value, str) else value
    except InvalidInputError as error:
        raise ValueError(str(error)) from None


Duration = Annotated[timedelta, BeforeValidator(_duration), Field(ge=timedelta(0))]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FRAUDLINE_", extra="forbid", frozen=True, use_attribute_docstrings=True
    )

    hash_key: SecretStr | None = Field(None, min_length=16)
    """The secret that card and merchant ids are hashed with. Without it, `hash.key` is used."""
    snapshot_hours: int = Field(24, ge=1, le=24)
    """Hours between snapshot cutoffs, a divisor of 24. Fixed when the workspace is made."""
    retry_window: Duration = timedelta(days=7)
    """How long a repeated transaction id gets its first answer."""
    max_clock_lead: Duration = timedelta(hours=1)
    """How far an event time may be ahead of the clock."""
    label_maturity: Duration = timedelta(days=90)
    """The age at which a transaction that nobody reported counts as genuine."""
    max_bad_share: float = Field(0.01, ge=0, le=1)
    """The share of bad rows above which `train` and `ingest` stop."""
    retention: Duration | None = None
    """The age beyond which `fraudline prune` removes transactions."""
    max_waiting_calls: int = Field(128, ge=1)
    """Once calls have queued for 50 ms on end, more than this many waiting is an overload."""
    max_queued_calls: int = Field(1_000, ge=1)
    """Calls that gRPC may hold before the gateway has seen them. It cancels any more."""
    tls_cert: Path | None = None
    """The gateway's certificate chain, in PEM. Paths are relative to the workspace."""
    tls_key: Path | None = None
    """Its private key, in PEM."""
    tls_client_ca: Path | None = None
    """The authority that signs clients' certificates. With it, every client needs one."""
    score_clients: tuple[str, ...] = ()
    """The certificate names that may score and backfill. `*` is any."""
    label_clients: tuple[str, ...] = ()
    """Those that may report labels."""
    admin_clients: tuple[str, ...] = ()
    """Those that may read decision records."""
    redis_url: SecretStr | None = None
    """Keeps live state and snapshots in this Redis, such as `redis://HOST:6379`, not in SQLite."""
    redis_check: bool = True
    """Off for a hosted Redis that refuses `CONFIG GET` and `BGREWRITEAOF`."""
    triton: str | None = None
    """The `HOST:PORT` of a Triton that serves `model_repo/`. `serve --triton` overrides it."""
    triton_timeout: float = Field(0.25, gt=0)
    """The most seconds to wait for Triton. Half of a caller's deadline counts if it is less."""
    triton_tls_ca: Path | None = None
    """The authority that signed Triton's certificate. With it, the link uses TLS."""
    triton_tls_cert: Path | None = None
    """The certificate to show to Triton."""
    triton_tls_key: Path | None = None
    """Its private key."""
    metrics_port: int | None = Field(None, ge=1, le=65_535)
    """Where the gateway serves Prometheus metrics. Without it, none are kept."""
    metrics_host: str = "127.0.0.1"
    """The address on which it serves them."""
    duckdb_memory: str = Field("1GB", pattern=r"^\d+ ?[MG]i?B$")
    """What DuckDB may hold in memory before it spills to the workspace's `scratch/`."""
    max_genuine_targets: int = Field(600_000, ge=1_000)
    """Above this many genuine rows, training samples them. All rows still serve as context."""
    time_scales: tuple[Annotated[Duration, Field(gt=timedelta(0))], ...] = (timedelta(days=1),)
    """The graph's relations: one Gaussian time kernel, and one embedding, for each scale."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """Where networks without trees are trained and run. `auto` is CUDA if there is one."""
    half_precision: bool = False
    """On CUDA, run sequence networks in float16. `benchmarks/gpu.py` tells if scores allow it."""
    network_preset: Literal["tuned", "paper"] = "tuned"
    """How a sequence network is trained: as validated best, or with its paper's settings."""
    network_steps: int | None = Field(None, ge=10)
    """The most optimiser steps that a sequence network gets. By default the preset's."""
    network_without: tuple[Literal["temporal", "graph", "contrastive"], ...] = ()
    """Parts to leave out of a sequence network, to measure what they add."""
    network_label_share: float = Field(1.0, gt=0, le=1)
    """The share of the fitted rows whose labels a sequence network may learn from."""
    graph_window: Annotated[Duration, Field(ge=timedelta(minutes=1))] = timedelta(hours=1)
    """The length of the windows that a new `dgnn` release cuts events into."""
    graph_embeddings: bool = False
    """Whether a new `gcn_lgbm` release takes the active `dgnn`'s card states as features."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(home: Path) -> Settings:
    path = home / "fraudline.toml"
    try:
        return Settings(**tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {})
    except ValidationError as error:
        # Not `str(error)`, which shows the value, and that may be the key.
        faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise InvalidInputError(f"Bad setting in {path} or the environment. {faults}") from None
    except ValueError as error:
        raise InvalidInputError(f"Cannot read the settings in {path}: {error}") from None
