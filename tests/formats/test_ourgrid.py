import pytest

from rota import classad
from tests.formats.imported import Plan, as_people_save_it, error

pytestmark = pytest.mark.usefixtures("here")

JOB = """\
job :
label : two words
requirements : os == linux && ram >= 400
init : put a.dat a
remote : render $TASK out_$JOB_${TASK}
final : get out results/$JOB.$TASK
task :
task :
init : none
remote : other $PLAYPEN
"""


def test_tasks_take_what_they_lack_from_the_job():
    plan = Plan(JOB)
    one, two = plan.tasks
    assert plan.job.name == "two-words"
    assert (one.argv[-1], one.inputs) == ("render 1 out_${ROTA_JOB}_1", ["a.dat"])
    assert (two.argv[-1], two.inputs) == ("other $PLAYPEN", [])
    assert two.outputs == ["results/${ROTA_JOB}.2"]
    assert plan.warnings == ['file:4: "a.dat" does not exist yet.']


def test_how_the_file_was_written_changes_nothing():
    loud = JOB.replace("task :", "TASK:\t# one").replace("put ", "PUT\t").replace("400", "400 # MB")
    for saved in (*as_people_save_it(JOB), loud):
        assert Plan(saved).job == Plan(JOB).job


@pytest.mark.parametrize(
    ("written", "matches"),
    [
        ("OS = Linux AND mem >= 2048", True),
        ("ram > 2048 or os != linux", False),
        ("NOT (os == windows) && site == lab && cores = 8", True),
        ("os == windows && ram > 1 || gpu", True),
        ("missing == 1", False),
        ("!(missing == 1)", False),
        ("missing == 1 || Glue2Ram >= 2GB", True),
    ],
)
def test_requirements_mean_what_they_do_in_ourgrid(written, matches):
    step = Plan(f"job :\nrequirements : {written}\ntask :\nremote : true\n").step
    facts = {"OpSys": "LINUX", "Memory": 2048, "Site": "Lab", "cores": 8, "gpu": True}
    job = classad.Ad.of({"Requirements": classad.parse(step.request.requires)})
    assert classad.match(job, classad.Ad.of(facts), now=0).matched is matches


def test_a_condition_is_decided_here_and_then_required(here):
    (here / "home/config.toml").write_text('[providers.local]\nattributes = {site = "lab"}\n')
    plan = Plan("""\
        job :
        task :
        init : if (os == windows) then put a.exe a else put a.bin a endif
            IF (site == lab) THEN
                store "near by" b
            ELSE
                store far b
            ENDIF
        remote : ./a
        """)
    assert plan.step.inputs == ["a.bin", "near by"]
    assert '(string(TARGET.site) == "lab")) =?= true' in plan.step.request.requires


def test_tasks_that_would_fight_over_the_storage_take_turns():
    plan = Plan("job :\ninit : store $TASK.dat in\nremote : x\ntask :\ntask :\n")
    assert plan.job.max_parallel == 1
    assert sum("one at a time" in warning for warning in plan.warnings) == 1


def test_what_only_a_worker_could_test_is_refused():
    (refusal,) = Plan("job :\nrequirements : IN_PATH gcc\ntask :\nremote : gcc\n").refusals
    assert refusal.startswith("file:2: IN_PATH gcc cannot be tested")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("task :\ninit : put a\nremote : x", "file:3: expected put or store and two files"),
        ("task :\nremote : x\nfinal : put a b", "file:4: expected get and two files"),
        ("task :\nremot : x", 'file:3: "remot" is not a key of a job description.\n  Did you'),
        ("task :\ninit : put a b", "file:2: task 1 has no command"),
        ("task :\ninit : if (a) then put a b\nremote : x", 'file:3: this "if" is never ended'),
        ("requirements : (a == b\ntask : x", 'file:2: expected ")"'),
        ("requirements : ram > lots\ntask : x", 'file:2: ">" compares whole numbers'),
        ("label : x", "file: the job has no tasks"),
    ],
)
def test_a_broken_file_is_named_with_its_line(text, said):
    assert error(f"job :\n{text}\n").startswith(said)


def test_a_no_break_space_from_a_web_page_is_named():
    assert "no-break space" in error(JOB.replace("job :", "job\xa0:"), format="jdf")
