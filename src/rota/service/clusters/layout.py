"""Where things lie in a provider's `dir`. A path may still start with `~` or hold a `$NAME`."""

from rota.model.config import ProviderConfig

DEFAULT_DIR = "~/.rota-jobs"


def base_folder(config: ProviderConfig) -> str:
    return (config.dir or DEFAULT_DIR).rstrip("/") or "/"


def own_folder(config: ProviderConfig, account: str | None) -> str:
    """The one that only this account can enter."""
    base = base_folder(config)
    if config.mode == "fetch":  # HTCondor's own account must get past it, to the offers.
        return f"{base}/{account or 'own'}"
    personal = account is None or base.startswith("~") or "$USER" in base or "${USER}" in base
    return base if personal else f"{base}/{account}"


def output_folder(root: str) -> str:
    """For the stdout and stderr of engine jobs themselves."""
    return f"{root}/output"


def offers_folder(config: ProviderConfig) -> str:
    return f"{base_folder(config)}/.offers"
