// One process as the timelines and the database show it: its clock, its names and its waits.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tools/report/matching/links.h"
#include "tools/report/model/event_stream.h"
#include "tools/report/table/table_builder.h"

namespace hpcprof::report {

// Null, with a notice, if the run's messages cannot be matched.
std::unique_ptr<const Links> match_for_export(const ReportContext& context, Progress& progress,
                                              std::vector<std::string>& notices);

// What one call waited within the selected time. Of two causes, this names the longer.
struct SliceWait {
  uint64_t ns = 0;
  std::string_view kind;
  int32_t causing_rank = 0;
};

// Where one pass over a process's stream stands among the run's links, of which there may be none.
class LinkReader {
 public:
  LinkReader(const Links* links, const Process& process, Interval time);

  // None for other operations than the ends of messages and the parts of collectives.
  std::optional<uint64_t> number_of(const Operation& operation);
  std::optional<SliceWait> wait_of(const Slice& call);

 private:
  std::optional<Links::Cursor> cursor_;
  const Interval time_;
};

class ExportedProcess {
 public:
  ExportedProcess(const ReportContext& context, const Process& exported);

  // Feeds `sinks` all its events, and returns what was damaged.
  Damage read(std::initializer_list<EventSink*> sinks, Progress& progress) const;

  // From the process's clock to the export's, and within the selected time.
  Interval shown(Interval span) const;
  uint64_t shown(uint64_t time_ns) const { return shown({time_ns, time_ns}).begin_ns; }

  std::string title() const;
  std::string thread_name(uint32_t thread) const;
  std::string site_name(uint32_t slot) const;

  // The same in every member, which the process's own id for a communicator is not.
  std::string communicator_name(uint32_t slot) const;

  const Process& process;
  const Symbols& symbols;
  Definitions definitions;
  const Interval time;  // What was asked for, on the process's clock.
};

// "send", "cancelled" and so on.
std::string_view operation_name(const Operation& operation);

}  // namespace hpcprof::report
