// All that the page holds of one process.
#pragma once

#include "tools/report/output/html/events/dictionary.h"
#include "tools/report/output/html/events/lane_rows.h"

namespace hpcprof::report::html {

class EncodedProcess {
 public:
  // Reads its events. Any thread may do that.
  EncodedProcess(const ReportContext& context, const ProcessSurvey& survey, const RunWaits& waits,
                 const Retention& plan, Retention::Level level, Progress& progress);

  // The members of its entry in the outline's JSON, and its bins.
  const std::string& json_members() const { return members_; }
  const std::string& bins() const { return bins_; }

  // Appends what is decoded only on demand.
  void write(Dictionary& dictionary, std::string& block, SamplePool& pool) const;

 private:
  ExportedProcess process_;
  ProcessKeys keys_;
  std::string members_, bins_, header_, rows_;
  SamplePool pool_;
};

}  // namespace hpcprof::report::html
