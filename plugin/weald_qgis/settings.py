"""What the plug-in keeps in the user's profile."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting

LATEST_MODEL = "weald/latest_model"
_ENVIRONMENT = "WEALD_ENVIRONMENT"


def add_settings(group: str) -> None:
    label = "Folder of the Python environment that has weald"
    ProcessingConfig.addSetting(Setting(group, _ENVIRONMENT, label, "", valuetype=Setting.FOLDER))
    ProcessingConfig.readSettings()


def remove_settings() -> None:
    ProcessingConfig.removeSetting(_ENVIRONMENT)


def environment() -> str:
    return str(ProcessingConfig.getSetting(_ENVIRONMENT) or "")
