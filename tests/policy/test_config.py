import pytest

from rota.formats.config import read_config
from rota.model.errors import InputError
from rota.model.sharing import Limits
from tests.policy.lab import who


@pytest.fixture
def read(tmp_path):
    def sharing(text):
        (tmp_path / "config.toml").write_text(text)
        return read_config(str(tmp_path / "config.toml")).sharing

    return sharing


def test_the_table_for_everyone_gives_defaults(read, tmp_path):
    sharing = read("""
        [scheduling]
        policy = "own.py"
        half_life = "2h"
        [users."*"]
        max_gpus = 2
        max_queued = 100
        [users.ana]
        weight = 2.5
        group = "vision"
        max_gpus = 4
        [groups.vision]
        may_jump = true
        max_mem = "1G"
        [namespaces.class]
        max_running = 0
    """)
    assert (sharing.policy, sharing.half_life_s) == (str(tmp_path / "own.py"), 7200)
    assert sharing.users == {"ana": who(2.5, "vision", gpus=4, queued=100)}
    assert sharing.other_users == who(gpus=2, queued=100)
    assert sharing.groups == {"vision": who(may_jump=True, mem_mib=1024)}
    assert sharing.namespaces == {"class": Limits(running=0)}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[scheduling]\npolicy = "fiar"', 'Did you mean "fair"'),
        ("[scheduling]\nhalf_life = 0", ""),
        ("[users.ana]\nweight = 0", "at least"),
        ("[users.ana]\nweight = nan", ""),
        ("[users.ana]\nmax_cpu = 1", 'Did you mean "max_cpus"'),
        ('[users.ana]\ngroup = "a b"', "group's name"),
        ("[groups.g]\nmax_cpus = -1", ""),
        ("[namespaces.n]\nweight = 2", "weight"),
        ("[users]\nana = 2", r"\[users.NAME\]"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, text, said):
    with pytest.raises(InputError, match=rf"(?s)config.toml:2: .*{said}"):
        read(text)
