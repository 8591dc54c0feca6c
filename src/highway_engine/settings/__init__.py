"""Every setting of the engine, read from environment variables and checked once, at start."""

from highway_engine.settings.engine import Settings, current_settings
from highway_engine.settings.files import FileSettings
from highway_engine.settings.models import ModelSettings, ProviderSettings
from highway_engine.settings.tools import AllowedHosts, ToolSettings

__all__ = [
    "AllowedHosts",
    "FileSettings",
    "ModelSettings",
    "ProviderSettings",
    "Settings",
    "ToolSettings",
    "current_settings",
]
