"""Post each job's end as JSON: a `text` line for a chat channel, and the `job` for programs.

Set ROTA_WEBHOOK_URL where the server starts, or write the address below.
"""

import json
import os
import urllib.request
from dataclasses import asdict

from rota.hooks import Job

URL = os.environ.get("ROTA_WEBHOOK_URL", "")


def on_job_end(job: Job) -> None:
    if not URL:
        raise RuntimeError("ROTA_WEBHOOK_URL is not set in the server's environment.")
    counts = ", ".join(f"{count} {state}" for state, count in job.counts.items())
    text = f"{job.owner}'s job {job.id} ({job.name}) {job.state}. Tasks: {counts}."
    # Chat services read <...> as a link or a mention, and anyone can choose a job's name.
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    request = urllib.request.Request(
        URL,
        data=json.dumps({"text": text, "job": asdict(job)}).encode(),
        headers={"Content-Type": "application/json"},
    )
    urllib.request.urlopen(request, timeout=10).close()
