#include "collectors/mpi/world.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "collectors/mpi/datatypes.h"
#include "collectors/mpi/exposure.h"
#include "collectors/mpi/groups.h"
#include "common/base/text.h"
#include "common/options/launch.h"

namespace hpcprof::mpi {

constinit Library library;
constinit World world;

namespace {

// What can name the job's processes: MPI_COMM_WORLD, or a session.
struct Lifetimes {
  std::mutex mutex;
  bool has_world = false, has_had_session = false, has_rank = false;
  std::vector<Session> sessions;
};

// Never destroyed: programs call MPI from their own destructors.
Lifetimes& lifetimes = *new Lifetimes;

constexpr const char* kWorldProcessSet = "mpi://WORLD";

// A program that names one of the library's variables may hold a copy, which is then the real one.
void* find_variable(const char* symbol) {
  void* const own = dlsym(library.handle, symbol);
  void* const global = own != nullptr ? dlsym(RTLD_DEFAULT, symbol) : nullptr;
  return global != nullptr ? global : own;
}

void find_predefined_handles() {
  library.complete_request = find_variable("ompi_request_empty");
#ifdef OPEN_MPI
  library.world = static_cast<MPI_Comm>(find_variable("ompi_mpi_comm_world"));
  library.self = static_cast<MPI_Comm>(find_variable("ompi_mpi_comm_self"));
  library.no_comm = static_cast<MPI_Comm>(find_variable("ompi_mpi_comm_null"));
  library.no_op = static_cast<MPI_Op>(find_variable("ompi_mpi_op_no_op"));
  library.no_type = static_cast<MPI_Datatype>(find_variable("ompi_mpi_datatype_null"));
#else
  library.world = MPI_COMM_WORLD;
  library.self = MPI_COMM_SELF;
  library.no_comm = MPI_COMM_NULL;
  library.no_op = MPI_NO_OP;
#endif
}

void find_common_types() {
  std::vector<MPI_Datatype> types;
#if defined(OPEN_MPI)
  for (const char* name :
       {"double", "float", "int", "byte", "char", "long", "dblprec", "real", "integer"})
    types.push_back(
        static_cast<MPI_Datatype>(find_variable((std::string("ompi_mpi_") + name).c_str())));
#elif defined(HPCPROF_STANDARD_ABI)
  types = {MPI_BYTE};
#else
  types = {MPI_DOUBLE,           MPI_FLOAT, MPI_INT,    MPI_BYTE, MPI_CHAR, MPI_LONG,
           MPI_DOUBLE_PRECISION, MPI_REAL,  MPI_INTEGER};
#endif
  expect_common_types(types);
}

// "Open MPI v4.1.4" or "MPICH Version: 4.0.2".
std::string library_name() {
  std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  library.Get_library_version(text.data(), &length);
  std::replace(text.begin(), text.end(), '\t', ' ');
  std::string name;
  const std::string_view first = text.c_str();
  for (const auto word : split(first.substr(0, first.find_first_of(",\n")), ' ')) {
    name.append(name.empty() ? "" : " ") += word;
  }
  return name;
}

void announce_rank(Recorder& recorder, int rank, int size) {
  {
    const std::lock_guard lock(lifetimes.mutex);
    if (std::exchange(lifetimes.has_rank, true)) return;
  }
  if (!recorder.options.ranks.contains(rank)) return recorder.discard();
  // A lone rank may have no launcher, and have inherited some other launch's variables.
  const std::string identity =
      size == 1 ? host_name() + " " + std::to_string(getpid()) : launch_identity();
  recorder.define(format::Rank{rank, size, hex(hash_bytes(identity)), library_name()});
  recorder.keep_file();
  recorder.flush_soon();  // A job that dies at once still knows its ranks.
}

}  // namespace

void attach_library(void* handle, const Host& host, bool tracing) {
  // Threads that race here store the same values. A lock could meet the loader's in the wrong
  // order.
  static std::atomic<bool> attached;
  if (attached) return;
  library.handle = handle;
#define HPCPROF_FIND(name) \
  library.name = reinterpret_cast<Signatures::name*>(dlsym(handle, "PMPI_" #name));
  HPCPROF_MPI_QUERIES(HPCPROF_FIND)
#undef HPCPROF_FIND
  find_predefined_handles();
  find_common_types();
  dlerror();  // Leaves no failure of ours for the program to find.
  world.host = &host;
  world.tracing = tracing;
  const Recorder* recorder = host.recorder();
  world.guards_replay = recorder != nullptr && recorder->options.replays_kernels() &&
                        recorder->options.traces(Source::kCuda);
  if (world.guards_replay) replay_gate.set_mpi_survey(survey_exposure);
  attached = true;
}

void begin_world(Recorder& recorder) {
  const ErrnoKeeper keep;
  int level = MPI_THREAD_MULTIPLE;
  library.Query_thread(&level);
  {
    const std::lock_guard lock(lifetimes.mutex);
    world.concurrent = level == MPI_THREAD_MULTIPLE || lifetimes.has_had_session;
    lifetimes.has_world = true;
  }
  const auto everyone = define_world(recorder);
  recorder.note_end_of_start_up();
  announce_rank(recorder, everyone->rank, everyone->size);
}

void end_world() {
  const std::lock_guard lock(lifetimes.mutex);
  lifetimes.has_world = false;
}

void expect_session() {
  const std::lock_guard lock(lifetimes.mutex);
  lifetimes.has_had_session = true;
  world.concurrent = true;
}

void begin_session(Recorder& recorder, Session session) {
  const ErrnoKeeper keep;
  MPI_Group everyone{};
  if (library.Group_from_session_pset(session, kWorldProcessSet, &everyone) != MPI_SUCCESS) return;
  int rank = 0, size = 0;
  library.Group_rank(everyone, &rank);
  library.Group_size(everyone, &size);
  library.Group_free(&everyone);
  announce_rank(recorder, rank, size);
  const std::lock_guard lock(lifetimes.mutex);
  if (world.tracing) lifetimes.sessions.push_back(session);
}

void end_session(Session session) {
  const std::lock_guard lock(lifetimes.mutex);
  std::erase(lifetimes.sessions, session);
}

// We keep no group between calls: MPICH can refuse to end a session that still has one.
std::vector<int32_t> world_ranks_of(MPI_Group group) {
  int size = 0;
  library.Group_size(group, &size);
  std::vector<int32_t> own(static_cast<size_t>(size));
  std::iota(own.begin(), own.end(), 0);
  std::vector<int32_t> ranks(own.size(), MPI_UNDEFINED);
  const std::lock_guard lock(lifetimes.mutex);
  MPI_Group everyone{};
  if (lifetimes.has_world) {
    library.Comm_group(library.world, &everyone);
  } else if (lifetimes.sessions.empty() ||
             library.Group_from_session_pset(lifetimes.sessions.back(), kWorldProcessSet,
                                             &everyone) != MPI_SUCCESS) {
    return ranks;
  }
  library.Group_translate_ranks(group, size, own.data(), everyone, ranks.data());
  library.Group_free(&everyone);
  return ranks;
}

}  // namespace hpcprof::mpi
