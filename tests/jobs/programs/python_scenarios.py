"""python_scenarios.py NAME: what the tests of Python's frames run. Comments mark their lines."""

import ctypes
import os
import sys
import threading
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))  # hot: spin


class Solver:
    def __init__(self):
        spin(0.05)


def étape_数():
    spin(0.05)
    yield


def through_native_code():
    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def compare(one, other):
        spin(0.05)
        return 0

    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, compare)


def without_the_gil():
    block = ctypes.create_string_buffer(1 << 20)
    length, end = ctypes.CDLL(None).strlen, time.thread_time() + 0.05
    ctypes.memset(block, 1, len(block) - 1)
    while time.thread_time() < end:
        length(block)  # hot: native


def stacks():
    Solver()
    list(étape_数())
    through_native_code()
    thread = threading.Thread(target=without_the_gil)
    thread.start()
    spin(0.05)
    thread.join()


def descend(depth, seconds):
    return descend(depth - 1, seconds) if depth else spin(seconds)


def deep():
    sys.setrecursionlimit(5000)
    descend(500, 0.06)
    descend(3000, 0.06)


def churn():
    """Frames, their memory and code objects come and go under the ticks."""
    def numbers():
        try:
            yield from range(3)
        except KeyError:
            yield 0

    def work():
        for step in range(150):
            exec(f"def made_{step}(): return sorted(numbers(), key=lambda n: -n)\nmade_{step}()",
                 {"numbers": numbers})
            generator = numbers()
            next(generator)
            generator.throw(KeyError)
            descend(300, 0)

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if os.fork() == 0:
        spin(0.12)
        os._exit(0)
    print(os.wait()[1])


def call_sites():
    """Generated code makes a call on each line, from objects that take each other's addresses."""
    ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
    mpi, world = ctypes.CDLL(None), 0x44000000
    mpi.MPI_Init(None, None)  # call: init
    names = {"barrier": mpi.MPI_Barrier, "world": world}
    for line in (*range(1, 40), 5000):
        exec(compile("\n" * (line - 1) + "barrier(world)", "made.py", "exec"), names)
    backwards = "for _ in range(2):\n barrier(\n  [world,\n  0][0])\n\n barrier(world)"
    exec(compile("x = 1\n" * 300 + backwards, "d\xe9j\udcff\U0001f600.py", "exec"), names)
    mpi.MPI_Finalize()


def numpy_job():
    import numpy
    from mpi4py import MPI  # call: import
    from mpi4py.util import pkl5

    world = MPI.COMM_WORLD
    field, total = numpy.linspace(0, 1, 200_000), numpy.zeros(1)
    seconds = max(0.3, 2 * time.thread_time())  # No less than both ranks' imports have taken.
    for _ in range(3):
        end = time.thread_time() + (seconds / 3 if world.rank == 0 else 0.01)
        while time.thread_time() < end:
            field = numpy.sin(field)  # hot: numpy
        time.sleep(0.1 if world.rank == 0 else 0)
        world.Allreduce(MPI.IN_PLACE, total)  # call: slowest
    pkl5.Intracomm(world).bcast([1])  # call: wrapped


def products():
    import numpy

    seconds = max(0.3, time.thread_time())  # No less than the import has taken.
    for kind in (float, complex):
        matrix, end = numpy.ones((300, 300), kind), time.thread_time() + seconds / 2
        while time.thread_time() < end:
            matrix @ matrix  # hot: product


def crowd(pinning):
    """Two threads work on the first two CPUs, or both on the first. One briefly fills 100 MiB."""
    def work(cpu):
        os.sched_setaffinity(0, {cpu})
        spin(0.2 - time.thread_time())
        meeting.wait()

    cpus, meeting = sorted(os.sched_getaffinity(0)), threading.Barrier(2)
    thread = threading.Thread(target=work, args=[cpus[pinning == "apart"]])
    thread.start()
    print(len(b"x" * (100 << 20)))
    work(cpus[0])
    thread.join()


globals()[sys.argv[1]](*sys.argv[2:])  # call: main
