"""What `DORMOUSE_SECTION__KEY` variables say. Imported only if there are some, since pydantic-settings loads slowly."""

from typing import Any

from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from dormouse.config.settings import Sections


class _FromEnvironment(BaseSettings, Sections):
    model_config = SettingsConfigDict(
        env_prefix="DORMOUSE_", env_nested_delimiter="__", env_ignore_empty=True, enable_decoding=False
    )


def read_overrides() -> dict[str, Any]:
    """By section, and not yet validated."""
    source = EnvSettingsSource(_FromEnvironment)
    # A stray DORMOUSE_LOG would be taken for the whole section, and hide DORMOUSE_LOG__TRACES.
    source.env_vars = {name: value for name, value in source.env_vars.items() if "__" in name}
    return source()
