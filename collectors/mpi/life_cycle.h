// Handlers for the beginning and the end of MPI, and for MPI_Pcontrol.
#pragma once

#include "collectors/mpi/collectives.h"

namespace hpcprof::mpi {

// A handler that is needed even when MPI calls are not traced.
struct Essential {
  static int run(Call& call, auto next, auto... arguments) {
    return world.tracing ? call.run(next, arguments...) : next(arguments...);
  }
};

struct Init : Essential {
  static int handle(Call& call, auto next, auto... arguments) {
    const int code = run(call, next, arguments...);
    if (code == MPI_SUCCESS) begin_world(call.log.recorder);
    return code;
  }
};

struct Finalize {
  static int handle(Call& call, auto next) {
    end_world();
    return run_together(call, *call.known_group(library.world), next);
  }
};

struct SessionInit : Essential {
  static int handle(Call& call, auto next, MPI_Info info, MPI_Errhandler on_error, Session* made) {
    expect_session();
    const int code = run(call, next, info, on_error, made);
    if (code == MPI_SUCCESS) begin_session(call.log.recorder, *made);
    return code;
  }
};

struct SessionFinalize {
  static int handle(Call& call, auto next, Session* session) {
    when_nested(session);
    return call.run(next, session);
  }

  // A library may end its session from an attribute callback of MPI_Finalize.
  static void when_nested(const Session* session) {
    if (session != nullptr) end_session(*session);
  }
};

// The library may end the process in any way, so everything is written first.
struct Abort : Essential {
  static int handle(Call& call, auto next, MPI_Comm comm, int exit_code) {
    if (world.tracing) call.leave(call.enter());
    call.log.commit();
    when_nested(comm, exit_code);
    const int code = next(comm, exit_code);
    call.log.recorder.resume();
    return code;
  }

  // Error handlers and signal handlers abort from inside other calls.
  static void when_nested(MPI_Comm /*comm*/, int exit_code) {
    world.host->ending();
    if (Recorder* recorder = world.host->recorder())
      recorder->finish(format::State::kAbort, exit_code);
  }
};

// Its further arguments mean nothing to MPI itself, but may to another tool. The wait for the
// recording thread is part of the call, or it would count as the program's work.
struct Pcontrol : Essential {
  static int handle(Call& call, auto next, int level, auto... further) {
    Recorder& recorder = call.log.recorder;
    const bool obeyed = recorder.options.capture == CaptureRange::kPcontrol;
    const uint64_t begin = world.tracing ? call.enter() : 0;
    if (obeyed && level == 1) recorder.set_capture(true);
    const int code = next(level, further...);
    if (obeyed && level == 0) recorder.set_capture(false);
    if (world.tracing) call.leave(begin);
    return code;
  }
};

}  // namespace hpcprof::mpi
