"""Mail a job's owner when it fails, or when it succeeds after a long time.

Set these where the server starts, or write their values below:

    ROTA_SMTP_HOST, ROTA_SMTP_PORT        the mail server; the port is 25 unless stated
    ROTA_MAIL_DOMAIN                      mail goes to OWNER@DOMAIN, from rota@DOMAIN
    ROTA_SMTP_USER, ROTA_SMTP_PASSWORD    if it wants a login, which is only sent over TLS
"""

import os
import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from rota.hooks import Job, seconds

HOST = os.environ.get("ROTA_SMTP_HOST", "")
PORT = int(os.environ.get("ROTA_SMTP_PORT", "25"))
DOMAIN = os.environ.get("ROTA_MAIL_DOMAIN", "")
USER = os.environ.get("ROTA_SMTP_USER", "")
PASSWORD = os.environ.get("ROTA_SMTP_PASSWORD", "")
LONG = "10m"


def on_job_end(job: Job) -> None:
    took = (job.finished or job.submitted) - job.submitted
    if job.state == "failed" or (job.state == "succeeded" and took >= seconds(LONG)):
        send(job)


def send(job: Job) -> None:
    if not (HOST and DOMAIN):
        raise RuntimeError("set ROTA_SMTP_HOST and ROTA_MAIL_DOMAIN in the server's environment.")
    message = EmailMessage()
    message["From"] = f"rota@{DOMAIN}"
    message["To"] = f"{job.owner}@{DOMAIN}"
    message["Subject"] = f"Job {job.id} ({job.name}) {job.state}"
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=DOMAIN)
    counts = "".join(f"{count:>8} {state}\n" for state, count in job.counts.items())
    advice = f"rota why {job.id}" if job.state == "failed" else f"rota tasks {job.id}"
    message.set_content(f"Tasks in {job.dir}:\n{counts}\nFor more: {advice}\n")
    with smtplib.SMTP(HOST, PORT, local_hostname=DOMAIN, timeout=10) as server:
        if USER:
            server.starttls(context=ssl.create_default_context())
            server.login(USER, PASSWORD)
        server.send_message(message)
