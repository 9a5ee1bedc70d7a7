"""Several hooks in a row: each is asked about what the earlier ones left."""

from msgspec.structs import asdict, replace

from rota.model.hooks import Answer, EndQuestion, Question, SubmitQuestion, TaskFacts
from rota.model.records import Amendment
from rota.model.requests import Changes


def amended(question: Question, answer: Answer) -> Question:
    """The question as it stands once the answer is applied."""
    if isinstance(question, EndQuestion):
        return question
    if isinstance(question, SubmitQuestion):
        return replace(question, step=answer.step or question.step)
    task = question.task
    if answer.amendment:
        task = _amended_task(task, answer.amendment)
    if answer.changes:
        stated = _stated(answer.changes)
        priority = stated.pop("priority", task.priority)
        task = replace(task, request=replace(task.request, **stated), priority=priority)
    return replace(question, task=task)


def merged(earlier: Answer, later: Answer) -> Answer:
    """Both answers as one. An error or a refusal voids every change."""
    warnings = earlier.warnings + later.warnings
    if error := "\n".join(filter(None, (earlier.error, later.error))):
        return Answer(error=error, warnings=warnings)
    if later.refusal:
        return Answer(refusal=later.refusal, warnings=warnings)
    amendment = later.amendment or earlier.amendment
    if earlier.amendment and later.amendment:
        amendment = earlier.amendment.then(later.amendment)
    changes = later.changes or earlier.changes
    if earlier.changes and later.changes:
        changes = replace(earlier.changes, **_stated(later.changes))
    retry = earlier.retry if later.retry is None else later.retry
    delay_s = earlier.delay_s if later.delay_s is None else later.delay_s
    return Answer(
        warnings=warnings,
        step=later.step or earlier.step,
        amendment=amendment,
        retry=retry,
        delay_s=delay_s if retry else None,
        changes=changes,
    )


def _amended_task(task: TaskFacts, amendment: Amendment) -> TaskFacts:
    values = {name: value for name, value in asdict(amendment).items() if value is not None}
    values.update(env=task.env | amendment.env, attributes=task.attributes | amendment.attributes)
    return replace(task, **values)


def _stated(changes: Changes) -> dict[str, object]:
    return {name: value for name, value in asdict(changes).items() if value is not None}
