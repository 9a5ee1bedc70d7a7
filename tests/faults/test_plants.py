"""Faults planted in the server's own code. The simulation must catch each, and say what broke."""

import re
from contextlib import suppress
from itertools import islice

import pytest

from rota.core import allocations, attempts, engine_jobs
from rota.core.core import Core
from rota.core.policy.retry import Cost
from rota.model.description import Cause
from rota.model.errors import UnavailableError
from rota.model.states import Outcome
from rota.service.clusters.watching import Watcher
from rota.service.remote.conversation import Conversation
from rota.service.remote.office import PostOffice
from rota.service.service import Service
from rota.store.store import Store
from tests.faults.scenario import seeds_with, simulate
from tests.faults.world import Fault

PLANTS = []


def caught(provider, faults, breach):
    """Where a plant shows, under which faults, and as what."""

    def add(plant):
        PLANTS.append(pytest.param(plant, provider, faults, breach, id=plant.__name__))

    return add


def wrap(patch, owner, name, wrapper):
    real = getattr(owner, name)
    patch.setattr(owner, name, lambda *args: wrapper(real, *args))


@caught("local", [Fault.FAILED_COMMIT, Fault.FULL_DISK], "store|lost in a crash")
def a_failed_commit_is_taken_for_a_good_one(patch):
    def commit(real, *args):
        with suppress(UnavailableError):
            real(*args)

    wrap(patch, Store, "commit", commit)


@caught("local", [Fault.FAILED_COMMIT, Fault.FULL_DISK], "starts before it is stored")
def orders_are_sent_before_the_commit(patch):
    def cycle(real, service):
        def take_changes():
            commit, effects = Core.take_changes(service.core)
            service._perform(effects)
            return commit, []

        service.core.take_changes = take_changes
        real(service)

    wrap(patch, Service, "cycle", cycle)


@caught("local", [Fault.CRASH_AFTER_COMMIT, Fault.LOST_MESSAGE], "there is still .*assigned")
def orders_are_not_repeated_to_a_runner_that_is_found_again(patch):
    patch.setattr(Core, "orders_for", lambda *_: [])


@caught("local", [Fault.RUNNER_DIES], "spent a retry without having failed")
def a_loss_spends_a_retry(patch):
    wrap(patch, attempts, "_charge", lambda real, task, _, attempt: real(task, Cost.RETRY, attempt))


@caught("runners", [Fault.SPLIT], "given up, though its runner is well|is freed while")
def a_silent_machine_is_given_up_too_soon(patch):
    wrap(patch, Conversation, "wait", lambda real, it, seconds: real(it, 4 * seconds))


@caught("direct", [Fault.NODE_DIES], "recorded as succeeded, which is untrue")
def a_job_that_is_gone_is_taken_to_have_succeeded(patch):
    patch.setitem(engine_jobs._OUTCOMES, Cause.NODE_FAILED, Outcome.SUCCEEDED)


@caught("direct", [Fault.FALSE_SUCCESS, Fault.FALSE_FAILURE], "its runner is well|is freed while")
def an_engine_is_believed_over_a_runner_that_answers(patch):
    patch.setattr(Watcher, "_is_mute", lambda *_: True)


@caught("pilots", [Fault.SPLIT, Fault.NODE_DIES], "its history shows nothing")
def what_a_dead_node_may_have_started_goes_unmentioned(patch):
    patch.setattr(allocations, "tell_unheard", lambda *_: None)


@caught("runners", [Fault.CRASH_BEFORE_COMMIT, Fault.FAILED_COMMIT], "there is still .*a token")
def a_token_outlives_the_mailbox_that_was_never_stored(patch):
    patch.setattr(PostOffice, "_revoke_strays", lambda *_: None)


@pytest.mark.parametrize(("plant", "provider", "faults", "breach"), PLANTS)
def test_a_planted_fault_is_caught(plant, provider, faults, breach):
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        for seed in islice(seeds_with(provider), 200):
            if re.search(breach, simulate(seed, faults).breach or ""):
                break
        else:
            pytest.fail("no seed has caught it")
    unplanted = simulate(seed, faults)
    assert not unplanted.breach, str(unplanted)
