#include "tools/report/output/data/sqlite/events.h"

#include <bit>

#include "tools/report/output/timeline/exported_process.h"
#include "tools/report/symbols/constructs.h"
#include "tools/report/symbols/stack_tree.h"
#include "tools/report/util/humanize.h"

namespace hpcprof::report::sqlite {
namespace {

const std::string kSpan = "site INTEGER, begin_ns INTEGER, end_ns INTEGER";

struct EventTables {
  Database& database;
  Inserter processes{database, "event_processes",
                     "id INTEGER PRIMARY KEY, rank INTEGER, pid INTEGER, host TEXT, command TEXT"};
  Inserter sites{database, "event_sites",
                 "id INTEGER PRIMARY KEY, process INTEGER, kind TEXT, name TEXT, domain TEXT, "
                 "function TEXT, location TEXT"};
  Inserter calls{database, "event_calls",
                 "id INTEGER PRIMARY KEY, " + kSpan +
                     ", thread INTEGER, finished INTEGER, correlation INTEGER, wait_ns INTEGER, "
                     "causing_rank INTEGER, wait_kind TEXT"};
  Inserter operations{database, "event_operations",
                      "id INTEGER PRIMARY KEY, call INTEGER, kind TEXT, request INTEGER, "
                      "communicator INTEGER, peer INTEGER, tag INTEGER, bytes_sent INTEGER, "
                      "bytes_received INTEGER"};
  Inserter files{database, "event_files",
                 "call INTEGER PRIMARY KEY, name TEXT, bytes_read INTEGER, bytes_written INTEGER"};
  Inserter communicators{database, "event_communicators",
                         "id INTEGER PRIMARY KEY, process INTEGER, name TEXT, members TEXT, "
                         "remote_members TEXT"};
  Inserter ranges{database, "event_ranges", kSpan + ", thread INTEGER, finished INTEGER"};
  Inserter work{database, "event_gpu_work",
                kSpan +
                    ", device INTEGER, stream INTEGER, correlation INTEGER, bytes INTEGER, "
                    "pageable INTEGER, grid TEXT, block TEXT"};
  Inserter totals{database, "event_totals",
                  kSpan + ", thread INTEGER, calls INTEGER, total_ns INTEGER"};
  Inserter counters{database, "event_counters", "site INTEGER, time_ns INTEGER, value REAL"};
  Inserter samples{database, "event_samples",
                   "process INTEGER, thread INTEGER, time_ns INTEGER, cpu_ns INTEGER, "
                   "stack INTEGER, state TEXT"};
  Inserter off_cpu{database, "event_off_cpu",
                   "process INTEGER, thread INTEGER, begin_ns INTEGER, end_ns INTEGER, "
                   "stack INTEGER, state TEXT, call TEXT, file TEXT"};
  Inserter stacks{database, "event_stacks",
                  "id INTEGER PRIMARY KEY, parent INTEGER, name TEXT, module TEXT, location TEXT"};
  Inserter ends{database, "temp.ends", "message INTEGER, send INTEGER, receive INTEGER"};

  int64_t last_stack = 0;
};

constexpr const char* kMessagesAndViews = R"(
CREATE TABLE event_messages (send INTEGER PRIMARY KEY, receive INTEGER);
INSERT INTO event_messages
  SELECT max(send), max(receive) FROM temp.ends
  GROUP BY message HAVING count(send) = 1 AND count(receive) = 1;
CREATE VIEW events AS
  SELECT rank, process, thread, device, stream, kind, name, begin_ns, end_ns,
         end_ns - begin_ns AS duration_ns, finished, function, location,
         wait_ns, causing_rank, wait_kind
  FROM (SELECT site, begin_ns, end_ns, thread, finished, NULL AS device, NULL AS stream,
               wait_ns, causing_rank, wait_kind FROM event_calls
        UNION ALL SELECT site, begin_ns, end_ns, thread, finished, NULL, NULL, NULL, NULL, NULL
          FROM event_ranges
        UNION ALL SELECT site, begin_ns, end_ns, NULL, 1, device, stream, NULL, NULL, NULL
          FROM event_gpu_work)
  JOIN event_sites s ON s.id = site JOIN event_processes p ON p.id = process;
)";

std::string ranks_json(const std::vector<int32_t>& ranks) {
  std::vector<std::string> items;
  items.reserve(ranks.size());
  for (const int32_t rank : ranks) items.push_back(std::to_string(rank));
  return "[" + joined(items, ",") + "]";
}

Cell extent_cell(uint32_t x, uint32_t y, uint32_t z) {
  if (x == 0) return {};
  return joined({std::to_string(x), std::to_string(y), std::to_string(z)}, "x");
}

class ProcessEvents : public EventSink {
 public:
  ProcessEvents(const ExportedProcess& exported, const Links* links, EventTables& tables)
      : process_(exported),
        symbols_(exported.symbols),
        definitions_(exported.definitions),
        links_(links, exported.process, exported.time),
        tables_(tables),
        sites_(definitions_.sites.slots()),
        communicators_(definitions_.communicators.slots()),
        stacks_(definitions_, symbols_) {
    const Process& process = exported.process;
    id_ = tables.processes.add(
        {{}, process.rank(), process.pid(), process.facts.host, process.facts.command});
  }

  Needs needs() const override { return {RoleSet::all(), true, true, true, true}; }

  using EventSink::add;

  void add(const Slice& slice) override {
    if (!slice.is_selected) return;
    const Interval span = process_.shown(slice.span);
    Row row = {site(slice.site), span.begin_ns, span.end_ns};
    if (const auto* const k = slice.detail.as<format::Kernel>()) {
      add_work(row, *k,
               {{},
                {},
                extent_cell(k->grid_x, k->grid_y, k->grid_z),
                extent_cell(k->block_x, k->block_y, k->block_z)});
    } else if (const auto* const copy = slice.detail.as<format::Transfer>()) {
      add_work(row, *copy, {copy->bytes_unknown ? Cell() : Cell(copy->bytes), copy->pageable});
    } else {
      row.insert(row.end(), {unless_zero(slice.thread), slice.is_finished});
      if (RoleSet{Role::kRange, Role::kMark, Role::kRegion}.has(slice.role)) {
        tables_.ranges.add_row(row);
      } else {
        add_call(row, slice);
      }
    }
  }

  void add(const Operation& operation) override {
    using enum Operation::Kind;
    const Owner& call = *operation.call;
    if (!call.is_listed || call.overlap == Overlap::kNone) return;
    const Operation::Kind kind = operation.kind;
    const bool is_two_way = kind == kCollective || kind == kAccess;
    const bool receives = is_two_way || kind == kReceive || operation.bytes_received > 0;
    const int64_t row =
        tables_.operations.add({{},
                                latest_calls_[call.thread],
                                std::string(operation_name(operation)),
                                operation.id,
                                communicator(operation.communicator),
                                known(operation.peer),
                                known(operation.tag),
                                is_two_way || kind == kSend ? Cell(operation.bytes_sent) : Cell(),
                                receives ? Cell(operation.bytes_received) : Cell()});
    if (kind != kSend && kind != kReceive) return;
    if (const std::optional<uint64_t> message = links_.number_of(operation)) {
      tables_.ends.add(
          {*message, kind == kSend ? Cell(row) : Cell(), kind == kSend ? Cell() : Cell(row)});
    }
  }

  void add(const Total& total) override {
    if (total.calls == 0 || total.overlap != Overlap::kWhole) return;
    const Interval span = process_.shown(total.span);
    tables_.totals.add({site(total.site), span.begin_ns, span.end_ns, unless_zero(total.thread),
                        total.calls, total.total_ns});
  }

  void add(const Sample& sample) override {
    if (!sample.time_ns || sample.overlap == Overlap::kNone) return;
    static constexpr std::array<const char*, format::kRunStateCount> kStates = {
        "user", "system_call", "fault", "blocked", "runnable", "stopped"};
    const std::string state = kStates.at(static_cast<size_t>(sample.state));
    const int64_t stack = tables_.last_stack + stacks_.node_of(sample.frame);
    if (format::is_on_cpu(sample.state)) {
      tables_.samples.add({id_, sample.thread, process_.shown(*sample.time_ns), sample.cpu_ns,
                           stack, process_.process.coverage.kernel ? state : ""});
      return;
    }
    const Interval span = process_.shown(sample.span());
    const format::Blocker& blocker = definitions_.blockers[sample.blocker];
    tables_.off_cpu.add(
        {id_, sample.thread, span.begin_ns, span.end_ns, stack, state, blocker.call, blocker.file});
  }

  void add(const Measurement& measurement) override {
    const auto* const counter = measurement.record.as<format::Counter>();
    if (counter == nullptr || !process_.time.holds(counter->begin_ns)) return;
    tables_.counters.add({site(definitions_.slot_of(counter->site, Role::kOther)),
                          process_.shown(counter->begin_ns),
                          std::bit_cast<double>(counter->value_bits)});
  }

  void finish() override {
    const std::vector<StackNode>& nodes = stacks_.nodes();
    const int64_t first = tables_.last_stack;
    for (size_t node = 1; node < nodes.size(); ++node) {
      const Function& function = symbols_.function(nodes[node].function);
      const uint32_t parent = nodes[node].parent;
      tables_.stacks.add({++tables_.last_stack, parent != 0 ? Cell(first + parent) : Cell(),
                          function.name, function.module, function.location});
    }
  }

 private:
  static Cell known(int32_t rank_or_tag) { return rank_or_tag >= 0 ? Cell(rank_or_tag) : Cell(); }
  static Cell unless_zero(uint32_t id) { return id != 0 ? Cell(id) : Cell(); }

  int64_t site(uint32_t slot) {
    if (sites_[slot] != 0) return sites_[slot];
    static constexpr const char* kKinds[] = {"mpi",  "cuda", "kernel",    "transfer", "range",
                                             "mark", "osrt", "construct", "other"};
    const format::Site& known = definitions_.sites.at(slot);
    const Role role = definitions_.roles[slot];
    Row row = {{},
               id_,
               std::string(kKinds[std::min(static_cast<size_t>(role), std::size(kKinds) - 1)]),
               Cell::verbatim(process_.site_name(slot)),
               known.domain};
    if ((role == Role::kCommunication || role == Role::kSystemCall) && slot != 0) {
      const SourceLocation& place = symbols_.place_of_site(definitions_, known.id);
      row.insert(row.end(), {symbols_.function(place.functions.back()).name, place.line});
    }
    if (role == Role::kRegion) {
      const ConstructPlace place = place_of_construct(definitions_, symbols_, known);
      row.back() = known.source;
      row.insert(row.end(), {place.function, place.location});
    }
    return sites_[slot] = tables_.sites.add_row(row);
  }

  Cell communicator(uint32_t slot) {
    if (slot == 0) return {};
    if (communicators_[slot] == 0) {
      const Group& known = definitions_.groups[definitions_.communicators.at(slot).group];
      communicators_[slot] = tables_.communicators.add(
          {{},
           id_,
           process_.communicator_name(slot),
           ranks_json(known.members),
           known.remote_members.empty() ? "" : ranks_json(known.remote_members)});
    }
    return communicators_[slot];
  }

  // `row` has the columns that a call shares with a range.
  void add_call(Row& row, const Slice& call) {
    const auto* const api_call = call.detail.as<format::ApiCall>();
    const auto* const os_call = call.detail.as<format::OsCall>();
    row.emplace(row.begin());
    row.push_back(api_call != nullptr ? unless_zero(api_call->correlation) : Cell());
    if (const std::optional<SliceWait> wait = links_.wait_of(call)) {
      row.insert(row.end(), {wait->ns, wait->causing_rank, std::string(wait->kind)});
    }
    const int64_t id = tables_.calls.add_row(row);
    if (api_call == nullptr && os_call == nullptr) latest_calls_.obtain(call.thread) = id;
    if (os_call == nullptr || os_call->file == format::kNoFile) return;
    const Cell bytes = os_call->bytes_unknown ? Cell() : Cell(os_call->bytes);
    tables_.files.add({id, definitions_.files[os_call->file].name,
                       format::reads(os_call->effect) ? bytes : Cell(0),
                       format::writes(os_call->effect) ? bytes : Cell(0)});
  }

  void add_work(Row& row, const format::GpuWork& work, std::initializer_list<Cell> rest) {
    row.insert(row.end(),
               {work.device, work.stream != format::kNoStream ? Cell(work.stream) : Cell(),
                unless_zero(work.correlation)});
    row.insert(row.end(), rest);
    tables_.work.add_row(row);
  }

  const ExportedProcess& process_;
  const Symbols& symbols_;
  const Definitions& definitions_;
  LinkReader links_;
  EventTables& tables_;
  int64_t id_ = 0;
  std::vector<int64_t> sites_, communicators_;  // Their rows, by slot; 0 until they are used.
  StackTree stacks_;
  IdTable<int64_t> latest_calls_;  // By thread: the row of its last call of communication.
};

}  // namespace

void write_events(const ReportContext& context, const Links* links, Database& database,
                  Progress& progress) {
  uint64_t bytes = 0;
  for (const Process& process : context.run.processes) {
    if (context.selection.has(process)) bytes += process.file_bytes;
  }
  progress.begin("writing events", bytes);
  EventTables tables{database};
  for (const Process& process : context.run.processes) {
    if (!context.selection.has(process)) continue;
    const ExportedProcess exported(context, process);
    ProcessEvents events(exported, links, tables);
    exported.read({&events}, progress);
  }
  database.run(kMessagesAndViews);
  progress.end();
}

}  // namespace hpcprof::report::sqlite
