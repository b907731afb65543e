"""Counts, bytes and calling lines of MPI calls, in every language and on both MPIs."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

from jobs import (LIBRARY, PROGRAMS, RUN, SOURCE, arrows, calls, line_of, messages, mpirun, notices,
                  row, run, runs, scenario, table, trace, warnings)

PROGRAM_RANKS = {"point_to_point": 2, "collectives": 3, "one_sided": 2, "file_io": 2}
BUILDS = [("", "openmpi"), ("", "mpich"), ("_large", "mpich")]


def stated_by_program(name, ranks):
    """What the program wrote beside each of its calls: see expect.h."""
    totals = defaultdict(lambda: (0, 0, 0))
    for rank in range(ranks):
        for line in Path(f"expected.{rank}").read_text().splitlines():
            function, number, *counts = line.split()
            key = (rank, function, f"{name}.c:{number}")
            totals[key] = tuple(a + int(b) for a, b in zip(totals[key], counts))
    return dict(totals)


def recorded_by_line():
    return {(r["rank"], r["name"], Path(r["location"]).name):
            (r["calls"], r["bytes_sent"], r["bytes_received"])
            for r in table("mpi_sites", "--by-rank")
            if r["name"] not in ("MPI_Init", "MPI_Finalize")}


@pytest.mark.parametrize("suffix, abi", BUILDS)
@pytest.mark.parametrize("name", PROGRAM_RANKS)
def test_every_call_has_its_line_and_bytes(name, suffix, abi):
    run(RUN, *mpirun(PROGRAM_RANKS[name], abi), PROGRAMS / f"{name}{suffix}.{abi}")
    assert recorded_by_line() == stated_by_program(name, PROGRAM_RANKS[name])


def test_messages_are_between_world_ranks_and_all_pair_up(mpi):
    run(RUN, *mpirun(2, mpi), PROGRAMS / f"point_to_point.{mpi}")
    # Six of 1 to 6 ints, 16 of 10, five rounds of 1, 2 and 3, and three of 7.
    sent = (6 + 16 + 15 + 3, 4 * (21 + 160 + 30 + 21))
    assert messages() == {(0, 1): sent, (1, 0): sent}
    assert len(arrows(trace())) == 2 * sent[0]


def test_members_agree_on_each_kind_of_communicator(mpi):
    run(RUN, *mpirun(3, mpi), PROGRAMS / f"collectives.{mpi}")
    assert messages() == {(1, 2): (1, 4), (2, 0): (5, 20)}
    assert len(arrows(trace())) == 6


def test_each_function_of_mpi_h_is_traced_or_local():
    local = re.compile(
        r"MPI_(T_|Type_|Info_|Group_|Errhandler_|Error_|Add_error|Attr_|Keyval_|Op_|Status_|Aint_|"
        r"Pack|Unpack|Session_|Grequest_|Register_datarep|Reduce_local|Buffer_attach|Address|"
        r"(Alloc|Free)_mem|Dims_create|Initialized|Finalized|Is_thread_main|Query_thread|W[tT]|"
        r"Get_(address|count|elements|library|processor|version)|Test_cancelled|Topo_test|"
        r"(Cart|Graph)(dims?_get|_get|_map|_rank|_coords|_shift|_neighbors)|Dist_graph_neighbors|"
        r"Comm_(rank|size|group|compare|remote_|test_inter)|Win_shared_query|"
        r"(Comm|Win|File)_get_|.*(_attr|_keyval|_errhandler|_set_name|_c2f|_f2c)$)")

    libraries = run("ldd", PROGRAMS / "collectives.mpich").stdout
    library = re.search(r"libmpi\w*\.so\S* => (\S+)", libraries)[1]
    offered = set(re.findall(r" [TW] P(MPI_\w+)", run("nm", "-D", library).stdout))
    traced = set(re.findall(r"P(MPI_\w+)", LIBRARY.read_text("latin-1")))
    assert len(offered) > 500
    assert {name for name in offered - traced if not local.match(name)} == set()


@pytest.mark.parametrize("binding", [77, 90, 2008])
def test_fortran(mpi, binding):
    run(RUN, *mpirun(2, mpi), PROGRAMS / f"bindings{binding}.{mpi}")
    wanted = {"MPI_Irecv": (60, 0, 4800), "MPI_Isend": (60, 4800, 0), "MPI_Waitall": (60, 0, 0),
              "MPI_Allreduce": (60, 1440, 1440), "MPI_Init": (2, 0, 0), "MPI_Finalize": (2, 0, 0)}
    assert calls() == wanted
    # gfortran's line table gives MPI_Init and MPI_Finalize the line of the program's head.
    for name in ("MPI_Irecv", "MPI_Isend", "MPI_Waitall", "MPI_Allreduce"):
        site = row(table("mpi_sites"), name=name)
        assert site["location"].endswith(line_of("bindings.F90", f"call {name}("))


def test_mpi4py_gives_the_same_result():
    script = """if True:
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        for _ in range(25):
            world.Bcast(bytearray(8))
        other = world.sendrecv(world.rank + 40, 1 - world.rank)
        if world.rank == 0:
            print(other, MPI.Is_initialized())
    """
    command = [*mpirun(2), "/usr/bin/python3", "-c", script]
    assert run(RUN, *command).stdout == run(*command).stdout == "41 True\n"
    assert calls()["MPI_Bcast"] == (50, 200, 200)
    assert messages()[0, 1][0] == 1


def test_threads_in_mpi_at_once(mpi):
    run(RUN, *scenario("four_threads", mpi=mpi, ranks=1 if mpi == "mpich" else 2))
    total = 4 * 500 * (1 if mpi == "mpich" else 2)
    found = calls()
    assert found["MPI_Send"] == (total, 12 * total, 0)
    assert found["MPI_Irecv"] == (total, 0, 12 * total)
    assert found["MPI_Wait"] == (total, 0, 0)
    assert len(arrows(trace())) == total


def test_threads_that_are_given_one_request_handle():
    """UCX has a single handle for all sends that complete at once."""
    ucx = "--bind-to none --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any".split()
    run(RUN, *mpirun(1), *ucx, PROGRAMS / "mpi_scenarios.openmpi", "racing_sends",
        UCX_TLS="self,sm")
    assert calls()["MPI_Isend"] == (200_000, 800_000, 0)
    assert calls()["MPI_Irecv"] == (200_000, 0, 800_000)


def test_a_persistent_request_whose_handle_changes(mpi):
    run(RUN, *scenario("restart_buffered", mpi=mpi))
    assert messages() == {(0, 1): (10, 10 * 256 * 1024)}


def test_bad_arguments_reach_the_program(mpi):
    run(RUN, *scenario("bad_arguments", mpi=mpi))
    assert calls()["MPI_Send"] == (2 * 4 + 3, 3 * 16, 0)
    assert calls()["MPI_Recv"] == (2, 0, 16)
    assert "2 receives ended without a status" in notices()


def test_an_error_handler_may_throw():
    run(RUN, *mpirun(1), PROGRAMS / "throwing.openmpi")
    assert calls()["MPI_Barrier"] == (115, 0, 0)
    assert calls()["MPI_Iprobe"] == (100_000 - 10, 0, 0)
    assert "115 MPI calls never returned" in notices()
    assert calls()["MPI_Finalize"] == (1, 0, 0)
    assert table("open_calls") == []


@pytest.mark.parametrize("order", ["{ours}:{other}", "{other}:{ours}"])
def test_another_pmpi_tool_still_runs(mpi, order):
    preload = order.format(ours=LIBRARY, other=PROGRAMS / f"libother_tool_{mpi}.so")
    done = run(*mpirun(1, mpi), "env", f"LD_PRELOAD={preload}",
               PROGRAMS / f"mpi_scenarios.{mpi}", "ring", 3)
    assert "the other tool saw 3 sends" in done.stdout
    assert calls()["MPI_Send"] == (3, 24, 0)


def test_an_unknown_abi_passes_through():
    (line,) = warnings(run(RUN, PROGRAMS / "foreign_mpi"))
    assert "libforeign.so has neither Open MPI's ABI nor MPICH's" in line
    assert "MPI calls are unavailable" in notices()


def test_a_spawned_world_is_another_run():
    run(RUN, *scenario("spawn", PROGRAMS / "mpi_scenarios.openmpi", ranks=1),
        OMPI_MCA_btl="self,tcp", OMPI_MCA_btl_tcp_if_include="lo")
    assert len(runs()) == 2
    assert calls("--run", 1)["MPI_Send"] == (1, 4, 0)
    assert calls("--run", 2)["MPI_Recv"] == (1, 0, 4)
    assert row(table("health", "--run", 2), rank=0)["end"] == "exit"


def test_the_example_names_its_lines():
    run(RUN, *mpirun(4), PROGRAMS / "halo.openmpi", 100)
    assert messages() == {pair: (100, 100 * 1024 * 8)
                          for pair in [(0, 1), (1, 0), (1, 2), (2, 1), (2, 3), (3, 2)]}
    site = row(table("mpi_sites"), name="MPI_Waitall")
    number = int(site["location"].rpartition(":")[2])
    assert "MPI_Waitall" in (SOURCE / "examples/halo.c").read_text().splitlines()[number - 1]
    assert site["function"] == "exchange_halos"
