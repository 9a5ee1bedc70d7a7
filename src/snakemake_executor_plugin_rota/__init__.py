"""`snakemake --executor rota`. Snakemake finds this package by its name."""

from snakemake_interface_executor_plugins.settings import CommonSettings

from snakemake_executor_plugin_rota.executor import Executor

__all__ = ["Executor", "common_settings"]

common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    # They may be secrets, so they go in the task's environment and not in its command.
    pass_envvar_declarations_to_cmd=False,
    auto_deploy_default_storage_provider=False,
)
