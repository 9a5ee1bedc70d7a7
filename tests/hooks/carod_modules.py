"""Two modules in carod's style that keep output per attempt and retry a failure three times."""

import pytest

from tests.support import needs

_OWN = r'''
from jobhooks.functions import grep

def text(name, ad):
    return (grep(name + '\s*=\s*"(.+)"$', ad) or [""])[0]

def bare(name, ad, otherwise):
    return (grep(name + '\s*=\s*(.+)$', ad) or [otherwise])[0]

def customizeClassAds(node, job):
    stem = "%s/job.%s.%s" % (FOLDER, text("UUID", job), bare("RetryCount", job, 0))
    return job + """ExecutingMachine = "%s"
ExecutingSlot = "%s"
In = "/dev/null"
Out = "%s.out"
Err = "%s.err"
Owner = "condor"
Env = "LD_LIBRARY_PATH=/home/condor:/usr/local/lib"
""" % (text("Machine", node), bare("SlotID", node, None), stem, stem)

def shouldRetryJob(job):
    return int(bare("ExitCode", job, 0)) != 0 and int(bare("RetryCount", job, 0)) < 3

def buildRetryJob(job):
    names = "Iwd Cmd Arguments SubmitMachine SubmitUsername UUID TARGET".split()
    ad = "".join('%s = "%s"\n' % (name, text(name, job)) for name in names)
    ad += "Requirements = %s\n" % bare("Requirements", job, "")
    return ad + "RetryCount = %d\n" % (int(bare("RetryCount", job, 0)) + 1)
'''

BOTH = pytest.mark.parametrize("which", ["own", "shared"])


def install(which, folder):
    """Write the module into the folder. Its output goes to `out` there."""
    if which == "own":
        code = _OWN.replace("FOLDER", repr(f"{folder}/out"))
    else:
        code = needs.shared("data/hooks/carod_hook").read_text()
        code = code.replace("/iots2/working/condormsg/condor_local", f"{folder}/out")
    path = folder / "carod_hook"
    path.write_text(code)
    return path
