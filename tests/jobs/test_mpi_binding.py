"""The program has the names that it would have had, and its calls are seen by whatever route."""

import json
import os
import re

import pytest

from jobs import LIBRARY, PROGRAMS, REPORT, RUN, SOURCE, calls, mpirun, notices, row, run, table


def routes(mpi, *arguments, ranks=1, build="routes"):
    return [*mpirun(ranks, mpi), PROGRAMS / f"{build}.{mpi}", *arguments]


def library_of(mpi):
    return re.search(r"libmpi\w*\.so\S*", run("ldd", PROGRAMS / f"routes.{mpi}").stdout)[0]


def counts():
    return {name: count for name, (count, _, _) in calls().items()}


@pytest.mark.parametrize("words, shown", [
    (["optional_names"], "MPI_Init: weak 0"),
    (["optional_names_openmp"], "GOMP_parallel: weak 1"),
    (["optional_names.openmpi"], "MPI_Init: weak 1"),
    (["optional_names.mpich"], "MPI_Bcast_c: weak 1"),
    (["optional_names", "liboptional_names_openmpi.so", "libparallel_plugin.so"], "loaded"),
    (["optional_names", "libneeds_large_counts_openmpi.so", "libneeds_large_counts_mpich.so"],
     "undefined symbol: MPI_Send_c")])
def test_a_name_exists_only_where_it_would(words, shown):
    command = [PROGRAMS / word for word in words]
    alone = run(*command).stdout
    assert shown in alone
    assert run(RUN, *command).stdout == alone


@pytest.mark.parametrize("build, flags", [
    ("routes", os.RTLD_LAZY), ("routes", os.RTLD_LAZY | os.RTLD_DEEPBIND),
    ("routes", os.RTLD_NOW | os.RTLD_DEEPBIND), ("routes_fixed", os.RTLD_NOW | os.RTLD_GLOBAL)])
def test_a_plugin_from_its_constructor_on(mpi, build, flags):
    plugin = PROGRAMS / f"libmpi_plugin_{mpi}.so"
    run(RUN, *routes(mpi, "plugin", plugin, build=build), FLAGS=flags)
    assert counts() == {"MPI_Init": 1, "MPI_Barrier": 2, "MPI_Allreduce": 6, "MPI_Bcast": 2,
                        "MPI_Finalize": 1}


@pytest.mark.parametrize("build, plugin", [("routes_gprof", "mpi_plugin"),
                                           ("routes", "bare_mpi_plugin")])
def test_a_plugin_whose_init_does_not_call_us(build, plugin):
    run(RUN, *routes("mpich", "plugin", PROGRAMS / f"lib{plugin}_mpich.so", build=build),
        FLAGS=os.RTLD_NOW)
    assert counts()["MPI_Allreduce"] == 6


def test_a_deep_bound_openmp_region():
    script = f"""if True:
        import ctypes, os, time
        plugin = ctypes.CDLL("{PROGRAMS}/libparallel_plugin.so", os.RTLD_DEEPBIND)
        print(plugin.count_threads())
        time.sleep(0.15)
    """
    assert run(RUN, "/usr/bin/python3", "-c", script).stdout == "2\n"
    assert len(table("openmp")) == 1


def test_functions_from_dlsym(mpi):
    run(RUN, *routes(mpi, "looked_up", library_of(mpi)))
    assert counts()["MPI_Barrier"] == 4


def test_ctypes_on_the_librarys_own_handle_after_it_was_unloaded():
    script = f"""if True:
        import ctypes, _ctypes
        for _ in range(6):
            _ctypes.dlclose(ctypes.CDLL("{library_of("mpich")}")._handle)
        mpi = ctypes.CDLL("{library_of("mpich")}")
        mpi.MPI_Init(None, None)
        mpi.MPI_Barrier(0x44000000)
        mpi.MPI_Finalize()
    """
    run(RUN, *mpirun(1, "mpich"), "/usr/bin/python3", "-c", script)
    assert counts() == {"MPI_Init": 1, "MPI_Barrier": 1, "MPI_Finalize": 1}


def test_a_serial_stand_in_keeps_its_own_calls(mpi):
    run(RUN, *routes(mpi, "stand_in", PROGRAMS / "libstand_in.so"))
    assert counts()["MPI_Allreduce"] == 1
    assert "not traced" not in notices()


def test_the_got_is_read_only_again():
    command = routes("mpich", "protections")
    alone = run(*command).stdout
    assert "r--p" in alone
    assert run(RUN, *command).stdout == alone


@pytest.mark.parametrize("order", ["{ours}:{other}", "{other}:{ours}"])
def test_another_tool_gets_every_argument_of_pcontrol(order):
    preload = order.format(ours=LIBRARY, other=PROGRAMS / "libregion_tool_mpich.so")
    done = run(*mpirun(1, "mpich"), "env", f"LD_PRELOAD={preload}", PROGRAMS / "routes.mpich",
               "named_region")
    assert done.stdout == "1 solve" + "".join(f" {i} {i}.5" for i in range(10)) + "\n"
    assert counts()["MPI_Pcontrol"] == 1


def test_a_tool_that_was_loaded_at_run_time_still_gets_lazy_calls():
    done = run(RUN, *mpirun(1, "mpich"), PROGRAMS / "lazy_host",
               PROGRAMS / "libregion_tool_mpich.so", PROGRAMS / "libroutes_mpich.so")
    assert done.stdout.startswith("1 solve 0 0.5")
    assert counts()["MPI_Pcontrol"] == 1


def test_a_first_call_leaves_the_message_for_dlerror():
    run(RUN, *routes("mpich", "keep_dlerror"))
    assert counts()["MPI_Barrier"] == 1


def test_a_child_can_load_libraries_whenever_it_is_forked():
    done = run(RUN, PROGRAMS / "routes.mpich", "fork_beside_dlsym", PROGRAMS / "libstand_in.so")
    assert done.stderr == ""


def test_a_library_that_is_split_in_two():
    run(*mpirun(1), "env", f"LD_PRELOAD={LIBRARY}:{PROGRAMS}/libfront_openmpi.so",
        PROGRAMS / "routes.openmpi", "named_region")
    assert counts() == {"MPI_Init": 1, "MPI_Pcontrol": 1, "MPI_Finalize": 1}
    assert "unavailable" not in notices()


def test_calls_that_go_past_us_withhold_what_depends_on_them(mpi):
    run(RUN, *routes(mpi, "bypass", ranks=2))
    assert "samples show MPI calls that were not traced" in notices()
    waiter = row(table("ranks"), rank=1)
    assert (waiter["mpi_ns"], waiter["compute_ns"]) == (None, None)
    for name in ("efficiency", "waits", "critical_path"):
        report = json.loads(run(REPORT, "-r", name, "-f", "json").stdout)
        assert not report["tables"][name]
        assert any(line.startswith(f"`{name}` is unavailable") for line in report["notices"])
    assert not {f["kind"] for f in table("findings")} & {"imbalance", "late_rank"}


def test_a_static_mpi_is_said_to_be_untraced():
    flags = run("pkg-config", "--cflags", "--libs", "--static", "mpich").stdout.split()
    run("cc", "-O2", "-w", "-D_GNU_SOURCE", SOURCE / "tests/jobs/programs/mpi/routes.c", "-o",
        "static", *("-l:libmpich.a" if flag == "-lmpich" else flag for flag in flags), "-lm")
    run(RUN, *mpirun(2, "mpich"), "./static", "uneven")
    assert "because MPI is linked statically" in notices()
    assert None in [process["mpi_ns"] for process in table("ranks")]


@pytest.mark.parametrize("name", ["uneven", "local_queries"])
def test_traced_calls_and_local_queries_raise_no_alarm(mpi, name):
    run(RUN, *routes(mpi, name, ranks=2))
    assert "not traced" not in notices()
    assert len(table("efficiency")) == 5


def test_memory_follows_the_live_communicators():
    def peak_kib(count):
        done = run(*mpirun(1), "/usr/bin/time", "-f", "%M", RUN, PROGRAMS / "routes.openmpi",
                   "churn", count)
        return int(done.stderr.split()[-1])

    # The recorder's buffers take up to 10 MB, and when they fill depends on the scheduler. So
    # there are enough communicators for the least leak, 32 bytes each, to stand out.
    many = 600_000
    assert (peak_kib(many) - peak_kib(10_000)) * 1024 < 32 * many
