import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota.formats.config import read_config
from rota.formats.toml_nodes import read_toml
from rota.model.config import Config, Gpu, ProviderConfig
from rota.model.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "config.toml").write_text(text, encoding)
        return read_config(str(tmp_path / "config.toml"))

    return read


def test_no_file_and_an_empty_one_give_the_defaults(tmp_path, read):
    assert read_config(str(tmp_path / "absent.toml")) == read("") == Config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_key(tmp_path, read, encoding):
    text = """
        [server]
        hooks = ["site_hook", "/etc/hook.py"]
        hook_timeout = "5s"
        idle_exit = 0
        output_limit = "2G"
        bench = 3
        [providers.big]
        engine = "local"
        default = false
        cpus = 64
        mem = "32G"
        disk = 100
        gpus = ["0", 1, {id = "GPU-f3", type = "A100", mem = "40G"}]
        resources = {matlab = 2}
        attributes = {HasAVX2 = true, Rack = "7", Speed = 1.5, Zones = [1, "b"]}
        start = "RequestCpus < 4"
        max_time = "2-0"
        container_command = "singularity"
        container_flags = ["--bind", "/my data"]
    """
    big = ProviderConfig(
        default=False,
        cpus=64,
        mem_mib=32768,
        disk_mib=100,
        gpus=[Gpu("0"), Gpu("1"), Gpu("GPU-f3", "A100", 40960)],
        resources={"matlab": 2},
        attributes={"HasAVX2": True, "Rack": "7", "Speed": 1.5, "Zones": [1, "b"]},
        start="RequestCpus < 4",
        max_time_s=172800,
        container_command="singularity",
        container_flags=["--bind", "/my data"],
    )
    assert read(text.replace("\n", "\r\n"), encoding) == Config(
        providers={"local": ProviderConfig(), "big": big},
        hooks=[str(tmp_path / "site_hook"), "/etc/hook.py"],
        hook_timeout_s=5,
        idle_exit_s=0,
        output_limit_mib=2048,
        bench_s=180,
    )


def test_providers_can_be_turned_off(read):
    text = """
        providers.local.enabled = false
        providers.hpc = {engine = "slurm", mode = "pilot", enabled = false}
        providers.other = {}
    """
    assert list(read(text).providers) == ["other"]


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("[server]\n\nhook = []", 3, 'Did you mean "hooks"?'),
        ("# [providers.local]\n[provider.local]", 2, 'Did you mean "providers"?'),
        ("cpus = 2", 1, "[providers.local]"),
        ("[providers.hpc]\nmode = 'pilot'", 2, "is for a queuing system"),
        ("[providers.hpc]\nengine = 'slrum'", 2, 'Did you mean "slurm"'),
        ("[providers.hpc]\nengine = 'slurm'\nmode = 'fetch'", 3, "only HTCondor"),
        ("[providers.hpc]\nengine = 'slurm'\npilot = {cpus = 2}", 3, "the mode is direct"),
        ("[providers.hpc]\nengine = 'slurm'\ndir = 'scratch'", 3, "not a whole path"),
        ("[providers.hpc]\nengine = 'nomad'\naddress = 'localhost'", 3, "not a URL"),
        ("[providers.a]\nengine = 'locl'", 2, 'Did you mean "local"?'),
        ("[providers.a]\ncpus = 1\n[providers.b]\ncpus = 0", 4, "too small"),
        ("[providers.a]\nstart = '''\nmem = 1 ||\n'''\nmem = '4X'", 5, "not a size"),
        ("[providers.a]\nmem = 32G", 2, "not valid TOML"),
        ("[providers.a]\nmem = \u201c32G\u201d", 2, "left double quotation mark"),
        ("[providers.a]\n[providers.a]", 2, "once"),
        ("[providers.a]\ncontainer_flags = '-B /x'", 2, "each argument alone"),
        ("[providers.a]\ngpus = 2", 2, "a list of GPUs"),
        ("[providers.a]\ngpus = [0, '0']", 2, "twice"),
        ("[providers.a]\nstart = 'Cpus >'", 2, "in the expression"),
        ("[providers]\ncpus = 2", 2, "a table"),
    ],
)
def test_mistakes_are_refused_with_their_line(read, text, line, said):
    with pytest.raises(InputError) as caught:
        read(text)
    assert caught.value.origin.line == line
    assert said in str(caught.value)


def test_deep_nesting_is_refused(read):
    with pytest.raises(InputError, match="nested"):
        read("a = " + "[" * 50_000 + "]" * 50_000)


@given(st.lists(st.sampled_from([*"[]{}=.,\n \"'#\\", "a", "1", '"""', "a = 1\n"])).map("".join))
def test_any_text_gives_nodes_or_an_error_with_a_line(text):
    try:
        assert isinstance(read_toml(text, "f").value, dict)
    except InputError as error:
        assert error.origin.line
