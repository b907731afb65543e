// Turns the record of an operation into its event, which then lacks only its call and its index.
#pragma once

#include "tools/report/model/events.h"

namespace hpcprof::report {

class OperationMaker {
 public:
  explicit OperationMaker(const Definitions& definitions) : definitions_(definitions) {}

  // The slot of a call's site. A source whose role this version does not know keeps its sites.
  [[gnu::always_inline]] uint32_t call_site(uint32_t id) const {
    const uint32_t slot = definitions_.sites.slot_of(id);
    const Role role = definitions_.roles[slot];
    return role == Role::kCommunication || role == Role::kOther ? slot : 0;
  }

  // In each of these, `site` is the slot of the call that made it.
  Operation of(const format::Send& r, uint32_t site) const {
    return {.kind = kSend,
            .is_pending = r.pending,
            .id = r.id,
            .communicator = slot_of(r.comm),
            .peer = r.peer,
            .tag = r.tag,
            .site = site,
            .bytes_sent = r.bytes};
  }
  Operation of(const format::Post& r, uint32_t site) const {
    return {.kind = kPost,
            .is_pending = true,
            .id = r.id,
            .communicator = slot_of(r.comm),
            .peer = r.peer,
            .tag = r.tag,
            .site = site};
  }
  Operation of(const format::Receive& r, uint32_t /*site*/) const {
    return {.kind = kReceive,
            .is_ending = r.posted,
            .id = r.id,
            .communicator = slot_of(r.comm),
            .peer = r.peer,
            .tag = r.tag,
            .site = call_site(r.site),
            .bytes_received = r.bytes};
  }
  Operation of(const format::Completion& r, uint32_t /*site*/) const {
    return {.kind = kCompletion,
            .is_ending = true,
            .outcome = r.outcome,
            .id = r.id,
            .site = call_site(r.site),
            .bytes_received = r.bytes_received};
  }
  Operation of(const format::Collective& r, uint32_t site) const {
    return {.kind = kCollective,
            .is_pending = r.pending,
            .id = r.id,
            .communicator = slot_of(r.comm),
            .peer = r.root,
            .site = site,
            .bytes_sent = r.bytes_sent,
            .bytes_received = r.bytes_received};
  }
  Operation of(const format::Access& r, uint32_t site) const {
    return {.kind = kAccess,
            .is_pending = r.pending,
            .id = r.id,
            .communicator = slot_of(r.comm),
            .peer = r.peer,
            .tag = r.tag,
            .site = site,
            .bytes_sent = r.bytes_sent,
            .bytes_received = r.bytes_received,
            .access = &r};
  }

 private:
  using enum Operation::Kind;

  [[gnu::always_inline]] uint32_t slot_of(uint32_t communicator) const {
    return definitions_.communicators.slot_of(communicator);
  }

  const Definitions& definitions_;
};

template <class Record>
concept OperationRecord = requires(const OperationMaker& maker, const Record& record) {
  maker.of(record, 0);
};

}  // namespace hpcprof::report
