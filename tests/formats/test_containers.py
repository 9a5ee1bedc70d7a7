"""Other tools' containers, under the real Apptainer."""

import pytest

from tests.formats.test_nomad import job, task
from tests.runner.test_container import apptainer, image  # noqa: F401
from tests.support.rota import Rota


@pytest.fixture(scope="module")
def rota(tmp_path_factory, apptainer):  # noqa: F811
    folder = tmp_path_factory.mktemp("containers")
    driver = Rota(folder / "home", folder / "work")
    flags = 'container_flags = ["--userns", "--containall"]'
    driver.configure(f'[providers.local]\ncontainer_command = "{apptainer}"\n{flags}\n')
    yield driver
    driver.close()


def test_a_dags_container_starts_in_scratch_and_scripts_stay_outside_it(rota, image):  # noqa: F811
    rota.write("data/a", "input\n")
    rota.write("run.sh", "#!/bin/sh\ncat /inside a > made\n")
    rota.write("check", "#!/bin/sh\n[ ! -e /inside ] && cp made checked\n").chmod(0o755)
    commands = f"executable = run.sh\ncontainer_image = {image}\ntransfer_input_files = data/a"
    rota.write("x.dag", f"JOB A {{\n{commands}\n}}\nSCRIPT POST A check")
    rota("run", "x.dag")
    assert (rota.work / "checked").read_text() == "the image\ninput\n"


def test_a_nomad_container_has_its_folders_and_volumes(rota, image):  # noqa: F811
    config = {
        "image": "nowhere",
        "entrypoint": ["sh"],
        "args": ["/local/go"],
        "work_dir": "/alloc",
        "volumes": [f"{rota.work}/made here:/out"],
        "mount": [{"type": "bind", "source": "local/go", "target": "/go", "readonly": True}],
    }
    said = "{ cat /inside; pwd; ls; echo $OWN; touch /go || echo kept; } > /out/said"
    files = [{"DestPath": "local/go", "EmbeddedTmpl": said}]
    main = task(Driver="docker", Config=config, Env={"OWN": "${NOMAD_TASK_NAME}"}, Templates=files)
    rota.write("n.json", job(main, RestartPolicy={"Attempts": 0}, ReschedulePolicy={"Attempts": 0}))
    rota("run", "--container", str(image), "n.json")
    expected = "the image\n/alloc\ndata\nlogs\ntmp\nmain\nkept\n"
    assert (rota.work / "made here/said").read_text() == expected
