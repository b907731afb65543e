// Reads the Definitions to which a file's events refer.
#include <unordered_map>

#include "common/base/hash.h"
#include "tools/report/input/masking.h"
#include "tools/report/input/process.h"

namespace hpcprof::report {
namespace {

// The highest ids are the reader's own.
uint32_t unknown_site(Role role) { return UINT32_MAX - static_cast<uint32_t>(role); }

class DefinitionsBuilder {
 public:
  void operator()(const format::Module& record) {
    if (format::Module* module = keep(definitions_.modules, record)) {
      clip(module->path, kMaxTextBytes);
      clip(module->build_id, kMaxNameBytes);
      clip(module->stamp, kMaxNameBytes);
    }
  }
  void operator()(const format::GeneratedCode& record) {
    if (budget_.admit(record)) perf_map_.push_back(record);
  }
  void operator()(const format::Site& record) {
    if (format::Site* site = keep(definitions_.sites, record)) {
      mask(*site);
      clip(site->name, site->kind == format::SiteKind::kCall ? kMaxNameBytes : kMaxTextBytes);
      clip(site->domain, kMaxNameBytes);
    }
  }
  void operator()(const format::PythonFunction& record) {
    if (format::PythonFunction* function = keep(definitions_.python_functions, record)) {
      for (std::string* text : {&function->name, &function->file}) clip(*text, kMaxPythonNameBytes);
    }
  }
  void operator()(const format::File& record) {
    if (format::File* file = keep(definitions_.files, record)) {
      mask(*file);
      clip(file->name, kMaxTextBytes);
    }
  }
  void operator()(const format::Blocker& record) {
    if (format::Blocker* blocker = keep(definitions_.blockers, record)) {
      mask(*blocker);
      clip(blocker->call, kMaxNameBytes);
      clip(blocker->file, kMaxTextBytes);
    }
  }
  void operator()(const format::Path& record) { keep(definitions_.paths, record); }
  void operator()(const format::Scope& record) { keep(definitions_.scopes, record); }
  void operator()(const format::Frame& record) { keep(definitions_.frames, record); }
  void operator()(const format::Communicator& record) {
    if (definitions_.communicators.contains(record.id)) return;
    Group group{record.members, record.remote_members, record.has_topology, record.sources,
                record.destinations};
    const uint64_t hash =
        hash_combine(hash_of_ranks(group.members) + hash_of_ranks(group.remote_members),
                     hash_of_ranks(group.sources));
    uint32_t& index = groups_[hash];
    const bool is_new = index == 0 || definitions_.groups[index] != group;
    constexpr size_t kIndexedBytes = sizeof(Communicator) + 8;
    if (!(is_new ? communicator_budget_.admit(record)
                 : communicator_budget_.admit_bytes(kIndexedBytes)))
      return;
    if (is_new) {
      index = static_cast<uint32_t>(definitions_.groups.size());
      definitions_.groups.push_back(std::move(group));
    }
    definitions_.communicators.obtain(record.id) = {record.id, index, record.key};
  }

  Definitions finish(const Sources& sources) {
    definitions_.over_limit = budget_.exceeded() || communicator_budget_.exceeded();
    if (!budget_.exceeded()) {
      definitions_.generated_code =
          match_perf_map(perf_map_, definitions_.frames, definitions_.sites);
    }
    definitions_.files.at(0).name = "[unknown file]";
    for (uint32_t slot = 0; slot < definitions_.sites.slots(); ++slot) {
      definitions_.roles.push_back(sources.role_of(definitions_.sites.at(slot)));
    }
    using enum format::SiteKind;
    add_unknown(Role::kCommunication, Role::kCommunication, "[unknown call]", kCall);
    add_unknown(Role::kGpuApi, Role::kGpuApi, "[unknown call]", kCall);
    add_unknown(Role::kSystemCall, Role::kSystemCall, "[unknown call]", kCall);
    add_unknown(Role::kKernel, Role::kGpuApi, "[unknown kernel]", kKernel);
    add_unknown(Role::kTransfer, Role::kGpuApi, "[unknown transfer]", kTransfer);
    add_unknown(Role::kRange, Role::kRange, "[unknown range]", kPushPop);
    add_unknown(Role::kOther, Role::kOther, "[unknown]", kCounter);
    return std::move(definitions_);
  }

 private:
  // The site of the events of `role` whose own site is lost. That of communication is slot 0.
  void add_unknown(Role role, Role of_source, const char* name, format::SiteKind kind) {
    const uint32_t id = role != Role::kCommunication ? unknown_site(role) : 0;
    if (id != 0) definitions_.sites.obtain(id);
    const uint32_t slot = id != 0 ? definitions_.sites.slot_of(id) : 0;
    definitions_.sites.at(slot) = {
        id, std::string(Sources::usual_source(of_source)), name, format::kNoModule, 0, kind};
    definitions_.roles.resize(definitions_.sites.slots());
    definitions_.roles[slot] = role;
  }

  template <class Record>
  Record* keep(IdTable<Record>& table, const Record& record) {
    if (table.contains(record.id) || !budget_.admit(record)) return nullptr;
    return &(table.obtain(record.id) = record);
  }

  Definitions definitions_;
  std::unordered_map<uint64_t, uint32_t> groups_;  // The latest with each hash.
  std::vector<format::GeneratedCode> perf_map_;
  Budget budget_{kMaxDefinitionBytes};
  // Their share of it, so that millions of brief ones leave room for later stacks and sites.
  Budget communicator_budget_{kMaxDefinitionBytes / 4 * 3};
};

struct CodeDefinitionsBuilder : DefinitionsBuilder {
  using DefinitionsBuilder::operator();
  void operator()(const format::Communicator& record) = delete;  // So the decoder skips them.
};

template <class Builder>
Definitions read_with(const Process& process) {
  Builder builder;
  for (ChunkReader reader = process.records(); reader.next();) {
    if (reader.header().kind == format::ChunkKind::kDefinitions) reader.decode(builder);
  }
  return builder.finish(process.sources);
}

}  // namespace

uint64_t hash_of_ranks(const std::vector<int32_t>& ranks) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(ranks.data()), ranks.size() * sizeof ranks[0]});
}

uint32_t Definitions::unknown_slot(Role role) const {
  return role == Role::kCommunication ? 0 : sites.slot_of(unknown_site(role));
}

Definitions read_definitions(const Process& process) {
  return read_with<DefinitionsBuilder>(process);
}

Definitions read_code_definitions(const Process& process) {
  return read_with<CodeDefinitionsBuilder>(process);
}

}  // namespace hpcprof::report
