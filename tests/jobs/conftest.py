import ctypes
import os
import platform
import struct

import pytest

from jobs import MPIS
from page_fixtures import *  # noqa: F401, F403

os.environ.update(
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_rmaps_base_oversubscribe="1",
    PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe",
    OMPI_MCA_btl="self,vader",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    HPCPROF_MEASURE_CEILINGS="false",
)


@pytest.fixture(scope="session", autouse=True)
def open_perf_event():
    """The kernel starts a machine's first perf event only after 6 to 60 ms, which go unsampled.

    So this process keeps one open, where it is allowed to.
    """
    perf_event_open = {"x86_64": 298, "aarch64": 241}[platform.machine()]
    software, task_clock, disabled, only_user_code = 1, 1, 1, 0x60
    event = struct.pack("IIQ24xQ16x", software, 64, task_clock, disabled | only_user_code)
    ctypes.CDLL(None).syscall(perf_event_open, event, 0, -1, -1, ctypes.c_ulong(0))


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=MPIS)
def mpi(request):
    return request.param


@pytest.fixture(params=["perf", "timer"])
def sampler(request):
    return request.param
