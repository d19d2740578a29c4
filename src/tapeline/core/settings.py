"""The operator's settings: flags, then `TAPELINE_*` variables, then `config.toml`."""

import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import BeforeValidator, Field, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict

from tapeline.core.errors import TapelineError, did_you_mean
from tapeline.core.login import saved_login, server_url
from tapeline.core.plans import Plan, Plans


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)]
Url = Annotated[str, Field(pattern=r"^https?://[^/\s]+")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TAPELINE_", env_ignore_empty=True, frozen=True)

    home: Path = user_data_path("tapeline", appauthor=False)
    database_url: str | None = Field(None, repr=False)
    host: str = "127.0.0.1"
    port: int = Field(9315, ge=0, le=65535)
    workers: int = Field(1, ge=1, le=64)
    max_requests: int = Field(1024, ge=1)
    max_streams: int = Field(10_000, ge=0)
    drain_s: int = Field(0, ge=0)
    shutdown_s: int = Field(10, ge=1)
    public_url: Url | None = None
    allowed_origins: Names = ()
    allowed_hosts: Names = ()
    trusted_proxies: Names = ()
    plans: Plans = {}
    default_plan: str | None = None
    offline: bool = False
    demo: bool = False
    upstream_relay: Url | None = None
    upstream_timeout_s: float = Field(10, gt=0)
    feed_silence_s: float = Field(20, gt=0)
    venues: Names = ("BINANCE", "COINBASE", "HYPERLIQUID", "BYBIT", "OKX", "KRAKEN")
    cache_mb: int = Field(256, ge=1)
    delivery_allow: Names = ()
    smtp_url: str | None = Field(None, repr=False)
    heartbeat_url: Url | None = Field(None, repr=False)
    offline_queue_s: float = Field(3600, gt=0)
    offline_queue_size: int = Field(1000, ge=1)
    notification_retention_days: float = Field(90, gt=0)
    run_retention_days: float | None = Field(None, gt=0)
    recorder_budget_mb: int = Field(2048, ge=0)
    recorder_retention_days: float | None = Field(None, gt=0)
    ethereum_rpc_url: Url = Field("https://ethereum-rpc.publicnode.com", repr=False)
    coingecko_api_key: str | None = Field(None, repr=False)
    etherscan_api_key: str | None = Field(None, repr=False)
    sec_contact: str | None = None
    log_level: str = Field("warning", pattern="(?i)^(debug|info|warning|error)$")
    log_format: Literal["text", "json"] = "text"
    url: Url | None = None
    token: str | None = Field(None, repr=False)


def load_settings(**flags: Any) -> Settings:
    """A flag that is None was not given."""
    given = EnvSettingsSource(Settings)() | {k: v for k, v in flags.items() if v is not None}
    home = Path(given.get("home") or Settings.model_fields["home"].default).expanduser()
    settings = _validated(_read_config(home / "config.toml") | given | {"home": home})
    if settings.demo:
        # Simulated markets never mix with real ones, in a folder or in a shared database.
        apart = {"home": home / "demo", "offline": True, "database_url": None}
        return settings.model_copy(update=apart)
    saved = {} if settings.url and settings.token else saved_login(home)
    # The saved key goes to no other server than its own.
    if saved and (settings.url is None or server_url(settings.url) == saved["url"]):
        return settings.model_copy(update=saved | {"token": settings.token or saved["token"]})
    return settings


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except ValueError as error:
        raise TapelineError("invalid_request", f"{path} is not valid TOML: {error}") from None


def _validated(values: dict[str, Any]) -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        limits = [limit.name for limit in fields(Plan)]
        problems = [
            f"Unknown setting {name}.{did_you_mean(name, Settings.model_fields)}"
            if problem["type"] == "extra_forbidden"
            else f"Unknown setting {name}.{did_you_mean(str(problem['loc'][-1]), limits)}"
            if problem["type"] == "unexpected_keyword_argument"
            else f"Setting {name}: {problem['msg']}."
            for problem in error.errors()
            for name in [".".join(map(str, problem["loc"]))]
        ]
        raise TapelineError("invalid_request", " ".join(problems)) from None
