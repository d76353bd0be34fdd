"""What is the BTL's own: selection, parameters, its slower paths, waiting, and failure."""

import re

import pytest
from commands import run

# Every put, get and atomic goes as a message, and nearly every operation meets back-pressure.
STARVED = {"WEFT_EMULATE": "y", "WEFT_MAX_OUTSTANDING": 2, "WEFT_SHM_BULK_QUOTA": 2, "WEFT_SHM_RING_SIZE": 1024}

# Every long message, put and get is copied by one side alone.
DIRECT = {"btl_weft_shm_get_size": 0, "btl_weft_short_size": 0}


def test_weft_carries_the_traffic_though_no_btl_is_named(btl):
    job = btl.using(parameters={"btl": None, "osc": None}).check(2, "epochs", "create")
    assert job.least("am_sent") >= 50
    assert job.least("puts") >= 50


@pytest.mark.once
def test_it_can_be_left_out(btl):
    assert "weft" not in btl.using(parameters={"btl": "^weft", "btl_tcp_if_include": "lo"}).check(2, "one_message").output


@pytest.mark.once
def test_ompi_info_lists_the_parameters_with_their_defaults(btl, prefix):
    output = run(prefix / "bin/weft_run", *"ompi_info --param btl weft --level 9 --parsable".split()).stdout
    assert dict(re.findall(r":param:btl_weft_(\w+):value:(.*)", output)).items() >= {
        "print_counters": "false", "eager_limit": "32768", "max_send_size": "32768", "shm_get_size": str(2**64 - 1),
        "short_size": "32768", "yield": "true"}.items()


def test_a_rank_reaches_itself_with_no_other_btl(btl):
    job = btl.using(parameters={"btl": "weft"}, transport="self").check(1, "sizes")
    assert job.least("am_received") > 1600


def test_counters_are_printed_only_on_request(btl):
    assert "weft" not in btl.using(parameters={"btl_weft_print_counters": None}).check(2, "one_message").output


def test_only_ranks_that_speak_are_connected(btl):
    job = btl.using(parameters={"btl_base_verbose": 40}).check(4, "one_message")
    assert re.findall(r"weft: connected to rank (\d)", job.output) == ["1"]
    assert job.counters("am_sent") == [1, 0, 0, 0]
    assert job.counters("am_received") == [0, 1, 0, 0]


@pytest.mark.parametrize("program", ["sizes", "datatypes", "flood"])
def test_messages_arrive_through_starved_queues(btl, program):
    assert max(btl.using(STARVED, {"btl_weft_shm_get_size": 65536}).check(2, program).counters("pending")) > 0


@pytest.mark.parametrize("program", ["epochs create", "atomics create", "get_flood", "threads"])
def test_windows_work_through_starved_queues(btl, program):
    assert btl.using(STARVED).check(2, *program.split()).counters("emulated")[1] > 0


@pytest.mark.parametrize("program", ["sizes", "datatypes", "remapped", "epochs dynamic", "threads"])
def test_direct_copies_carry_messages_and_windows(btl, program):
    job = btl.using(parameters=DIRECT).check(2, *program.split())
    assert job.counters("emulated") == job.counters("atomics")
    assert job.least("gets") > 0 or program == "datatypes"  # Its long messages fall back to fragments.


def test_keys_that_are_in_use_are_not_evicted(btl):
    assert btl.using({"WEFT_EMULATE": "y"}, DIRECT).check(2, "many_windows").least("puts") == 600


@pytest.mark.parametrize("program", ["epochs create", "epochs allocate", "atomics create", "atomics allocate"])
def test_windows_work_between_nodes(btl, program):
    """There, Open MPI takes its locks by the BTL's atomics too, its own rank's included."""
    job = btl.using(ranks_per_node=2).check(4, *program.split())
    assert min(job.counters("atomics")[1:]) > 0
    assert job.counters("atomics", "self")[0] > 0


@pytest.mark.once
@pytest.mark.parametrize("transport, ranks, gets", [("shm", 2, 0), ("tcp", 2, 10), ("self", 1, 10)])
def test_a_long_message_is_fragments_within_a_node_and_otherwise_one_get(btl, transport, ranks, gets):
    mpi = btl.using({"WEFT_TLS": "tcp"} if transport == "tcp" else {}, transport=transport)
    assert mpi.check(ranks, "same_buffers").counters("gets") == [gets] * ranks


@pytest.mark.once
def test_up_to_32_integers_are_accumulated_by_atomics_and_a_put_is_direct_from_32_kib(btl):
    job = btl.check(2, "thresholds")
    assert [job.counters(name)[0] for name in ("atomics", "gets", "puts")] == [32, 1, 3]
    assert job.counters("emulated")[0] == 32 + 1 + 2


def test_long_messages_arrive_by_put(btl):
    job = btl.using(parameters=DIRECT | {"btl_weft_flags": "send,put"}).check(2, "sizes")
    assert job.least("put_bytes") > 4 << 20


@pytest.mark.parametrize("program", ["sizes", "datatypes"])
@pytest.mark.parametrize("limit", [128, 1 << 20])
def test_the_smallest_and_largest_fragments_work(btl, program, limit):
    job = btl.using(parameters={"btl_weft_eager_limit": limit, "btl_weft_max_send_size": limit}).check(2, program)
    mean_size = job.least("am_sent_bytes") / job.least("am_sent")
    assert mean_size < 400 if limit == 128 else mean_size > 10_000


def test_a_flush_does_not_wait_for_a_target_that_computes(btl):
    assert btl.using(parameters=DIRECT).check(2, "absent_target").counters("put_bytes")[0] > 1 << 20


def test_ranks_that_share_a_core_hand_it_over(btl):
    assert btl.using(parameters={"mpi_yield_when_idle": 0}).check(2, "one_core").least("am_received") >= 300


@pytest.mark.once
@pytest.mark.parametrize("setting, yields", [(None, True), (0, False)])
def test_a_waiting_rank_yields_unless_it_is_told_not_to(btl, setting, yields):
    job = btl.using(parameters={"mpi_yield_when_idle": 0, "btl_weft_yield": setting}).check(1, "idle")
    assert ("it yielded 0 times" not in job.output) == yields


def test_a_rank_that_finalizes_early_is_no_error(btl):
    assert btl.using(parameters={"async_mpi_finalize": 1}).check(2, "early_leaver").least("am_received") == 1


@pytest.mark.parametrize("victim", [1, 0], ids=["receiver", "sender"])
def test_a_killed_rank_ends_the_job_with_wefts_message(btl, victim):
    # In recovery mode the launcher lets the other rank live, so only Weft can end its wait.
    job = btl.using(parameters={"orte_enable_recovery": 1}).attempt(2, btl.compile("one_message"), victim)
    assert re.search(rf"weft: rank {1 - victim} on \S+ (lost|cannot send to) rank {victim} on \S+: \w", job.output)
    assert "passed" not in job.output


@pytest.mark.once
def test_a_killed_sender_of_another_node_is_noticed_though_it_was_never_sent_to(btl):
    job = btl.using(parameters={"orte_enable_recovery": 1}, ranks_per_node=1).attempt(2, btl.compile("one_message"), 0)
    assert re.search(r"weft: rank 1 on \S+ lost a rank that sent to it: \w", job.output)


@pytest.mark.once
@pytest.mark.parametrize("refused, ends_well, lines", [
    ("registration", True, [r"weft: rank 0 on \S+ cannot register memory: .*context"]),
    ("buffer", True, []),
    ("key", False, [r"weft: rank 1 on \S+ cannot use a memory key of rank 0 on \S+: \w"]),
], ids=["registration", "buffer", "key"])
def test_messages_go_on_without_a_registration_or_a_buffer_but_not_without_a_key(btl, refused, ends_well, lines):
    program = btl.compile("refusals", "-rdynamic", "-ldl")
    job = btl.using(parameters=DIRECT | {"btl_weft_print_counters": None}).attempt(2, program, refused)
    assert (job.status == 0, job.output.count("passed") == 2) == (ends_well, ends_well)
    told = re.findall(r"weft: rank 0 .*" if ends_well else r"weft: rank 1 .*", job.output)
    assert len(told) == len(lines) and all(map(re.match, lines, told))


@pytest.mark.once
@pytest.mark.parametrize("refused, line", [
    ("address", r"rank \d on \S+ cannot use the address of rank \d on \S+: .*address"),
    ("send", r"rank 0 on \S+ cannot send to rank 1 on \S+: .*endpoint"),
], ids=["address", "send"])
def test_a_refused_address_or_send_ends_the_job_and_is_named(btl, refused, line):
    job = btl.using(parameters=DIRECT | {"odls_base_sigkill_timeout": 0}).attempt(2, btl.compile("refusals", "-rdynamic", "-ldl"), refused)
    assert job.status != 0
    assert re.search(f"weft: {line}", job.output)


@pytest.mark.once
def test_a_window_goes_on_after_a_put_that_lacks_memory_and_swaps_at_an_odd_address(btl):
    job = btl.run(2, btl.compile("refusals", "-rdynamic", "-ldl"), "window")
    assert job.output.count("passed") == 2
    assert job.counters("atomics") == [0, 0]


@pytest.mark.parametrize("choices, message", [
    ({"variables": {"WEFT_TLS": "sm,tpc"}}, "WEFT_TLS.*tpc"),
    ({"variables": {"WEFT_TLS": "%s%n"}}, "WEFT_TLS.*%s%n"),
    pytest.param({"variables": {"WEFT_LOG_FILE": "%d"}}, "WEFT_LOG_FILE=%d", marks=pytest.mark.once),
    ({"parameters": {"btl_weft_eager_limit": "2m"}}, "btl_weft_eager_limit is 2097152, but must be from 128 to 1048576"),
    ({"parameters": {"btl_weft_max_send_size": 0}}, "btl_weft_max_send_size is 0, but must be from 128"),
    ({"variables": {"WEFT_TLS": "self"}}, r"cannot connect to rank 1 on \S+: \w"),
], ids=["transport", "format", "log", "eager", "fragment", "unreachable"])
def test_a_bad_setting_ends_the_job_and_is_named(btl, choices, message):
    job = btl.using(parameters={"btl": None}).using(**choices).attempt(2, btl.compile("one_message"))
    assert job.status != 0
    assert re.search(rf"weft: rank \d on .*{message}", job.output)
