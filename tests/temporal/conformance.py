"""Which tests run on both runtimes. Each that needs a cluster gets a slow `temporal` variant."""

import pytest

SUITES = (
    "runtime/",
    "agents/",
    "api/test_run_tokens.py",
    "definitions/",
    "faults/test_deploys.py",
    "faults/test_failover_workers.py",
    "faults/test_gil.py",
    "faults/test_killed_workers.py",
    "faults/test_restore.py",
    "flow/test_limits.py",
    "records/test_cost.py",
    "storage/test_served.py",
    "temporal/",
    "users/test_approvals.py",
    "users/test_dependencies.py",
    "users/test_erasure.py",
    "users/test_identity.py",
)

_FORKS = "Temporal cannot go on from a copy of a log"
_HISTORY = "on Temporal the run is parked, as its history cannot go back"
_OWNERS = "it watches a run's owner, and on Temporal a run has none"

NATIVE_ONLY = {
    "test_a_wrong_limit_is_refused": "the refusal comes before any runtime is asked",
    "test_a_quicker_worker_waits_for_one_whose_very_registration_was_lost": _OWNERS,
    "test_an_agent_asked_again_for_a_lost_booking_does_not_book_again": _HISTORY,
    "test_a_fork_keeps_the_files_of_its_original": _FORKS,
    "test_a_fork_keeps_the_steps_before_it": _FORKS,
    "test_asking_again_keeps_the_steps_and_signals_in_between": _FORKS,
    "test_a_lookup_before_the_payment_is_kept_when_the_approval_is_asked_again": _FORKS,
    "test_an_event_after_an_approval_is_kept_when_that_is_asked_again": _FORKS,
    "test_a_fork_repeats_an_unrepeatable_step_only_by_force": _FORKS,
    "test_a_fork_waits_for_a_slot": _FORKS,
    "agents/test_forks.py": _FORKS,
    "test_a_fork_asks_the_role_for_itself": _FORKS,
    "test_a_run_has_one_figure_after_a_stop_and_a_fork": _FORKS,
    "test_children_and_forks_are_for_the_same_user": _FORKS,
    "test_a_retry_keeps_the_results_and_keys_of_siblings": _FORKS,
    "test_a_fork_asks_again_for_what_an_approval_allowed": _FORKS,
    "test_a_fork_between_a_decision_and_its_step_asks_again": _FORKS,
    "test_a_retry_asks_again_and_keeps_the_key": _FORKS,
    "test_a_request_that_is_made_again_has_its_whole_time": _FORKS,
    "test_a_retry_keeps_a_call_that_was_left_to_finish": _FORKS,
    "test_a_retry_sees_the_events_of_its_original": _FORKS,
    "test_a_definitions_approval_serves_one_payment": _FORKS,
    "test_a_fork_does_not_use_an_operators_word_again": _FORKS,
    "test_a_fork_asks_again_however_many_copies_ago_the_approval_was_given": _FORKS,
    "test_the_key_of_a_fork_serves_no_other_fork": _FORKS,
    "test_retries_keep_the_key_of_the_failed_step_and_a_fork_does_not": _FORKS,
    "test_retry_goes_on_from_the_failed_step_with_all_its_attempts": _FORKS,
    "test_a_retry_checks_inputs_too_but_not_for_the_runs_id": _FORKS,
    "test_hanging_threads_stop_no_other_step_and_are_reported": "1,200 steps take minutes there",
    "test_a_large_definition_runs_every_step_once": "its runs are past the limit on a history",
    "test_a_long_loop_snapshots_while_its_siblings_wait": "it has no cache, and 450 steps",
    "test_its_window_and_its_snapshots_stay_small": "310 turns take a minute there",
    "test_any_mix_of_edits_leaves_one_branch": "it tests code that both runtimes share",
    "test_a_wide_fan_out": "too slow on the development server; test_limits has a narrower one",
    "test_a_loop_that_never_ends_is_stopped": "100,000 passes take minutes on that server",
    "test_sigterm_lets_a_step_finish_and_starts_no_other": _OWNERS,
    "test_a_request_to_cancel_survives_a_snapshot_and_a_handover": _OWNERS,
    "test_a_backlog_does_not_come_before_another_tenant": "Temporal orders its own task queue",
    "test_a_place_that_comes_free_goes_to_the_tenant_with_fewest": _OWNERS,
    "test_a_process_with_a_worker_owns_the_runs_that_it_starts_and_knows": _OWNERS,
}
"""A test or a file, and why it does not apply."""

# With no cache, Temporal replays a history at every step and not only at every wait.
ONLY_WITH_A_CACHE = {
    "test_any_json_comes_back_unchanged",
    "test_no_step_starts_during_a_pause_however_they_race",
}

# Temporal takes up to 20 s to try a parked workflow again, so only these cases run there.
SOME_CASES = {
    "test_it_survives_a_snapshot_and_a_crash": {"front"},
    "test_a_result_never_goes_to_another_call": {"plain", "ordinary"},
    "test_a_decision_holds_only_for_what_was_shown": {"data"},
    "test_a_mistake_in_the_code_parks_the_run_until_a_rollback": {"finally"},
    "test_an_endless_loop_parks_its_run_and_no_other": {"spinning"},
    "test_clean_up_is_told_of_an_unknown_outcome": {"remote"},
}

_TEMPORAL = pytest.param("temporal", marks=pytest.mark.slow)


def runtimes_for(test):
    file = f"{test.path.parent.name}/{test.path.name}"
    if not file.startswith(SUITES) or file in NATIVE_ONLY or test.name in NATIVE_ONLY:
        return []
    return [_TEMPORAL] if file.startswith("temporal/") else ["native", _TEMPORAL]


def applies(item):
    if item.originalname in SOME_CASES and "[temporal-" in item.name:
        return any(item.name.endswith(f"-{case}]") for case in SOME_CASES[item.originalname])
    return not (item.originalname in ONLY_WITH_A_CACHE and "[replaying-temporal" in item.name)
