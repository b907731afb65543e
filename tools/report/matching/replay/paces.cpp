#include "tools/report/matching/replay/paces.h"

#include <bit>

#include "common/base/text.h"
#include "tools/report/matching/replay/ties.h"
#include "tools/report/symbols/names.h"

namespace hpcprof::report::replay {
namespace {

constexpr uint64_t kEnoughSamples = 16;  // For one stretch to be split by its own.
constexpr size_t kMaxSampledPaces = 4096;
constexpr uint64_t kOnCpuAddress = 0, kOffCpuAddress = 1;

void for_each_name(NameSet names, auto take) {
  for (; names != 0; names &= names - 1) take(static_cast<size_t>(std::countr_zero(names)));
}

}  // namespace

Paces::Paces(const Process& process, const Definitions& definitions, const Symbols& symbols,
             const Speedups& speedups, uint32_t main_thread, Interval region, BlockStore& store)
    : process_(process),
      definitions_(definitions),
      symbols_(symbols),
      speedups_(speedups),
      main_thread_(main_thread),
      region_(region),
      store_(store),
      labels_(definitions, symbols),
      frames_(definitions),
      names_(speedups.names().size()),
      cover_outbox_(store),
      sample_outbox_(store) {
  std::set<std::string> known;
  NameSet exact = 0;
  for (uint32_t slot = 0; slot < definitions.sites.slots(); ++slot) {
    const Role role = definitions.roles[slot];
    const std::string& symbol = definitions.sites.at(slot).name;
    const std::string name = role == Role::kKernel ? kernel_name(symbol) : symbol;
    const bool has_time = slot != 0 && role != Role::kMark && role != Role::kOther;
    sites_.push_back(has_time ? speedups.of_site(name, role == Role::kKernel) : 0);
    const std::string shown = role == Role::kKernel ? plain_name(name) : name;
    if (has_time) known.insert(shown);
    for_each_name(sites_.back(), [&](size_t i) { names_[i].use.sites.insert(shown); });
    if (role == Role::kRange || role == Role::kRegion) ranges_ |= sites_.back();
    exact |= sites_.back();
  }
  // A range is often named after its function, and a kernel's stub on the host has its name.
  sampled_ = speedups.of_functions() & ~exact;
  const std::vector<std::string_view> candidates(known.begin(), known.end());
  for (size_t i = 0; i < names_.size() && !known.empty(); ++i)
    names_[i].use.similar.emplace(nearest(speedups.names()[i], candidates));
  if (const std::string why = process.unavailable("cpu"); !why.empty()) {
    for_each_name(sampled_, [&](size_t i) { names_[i].use.unknown = "has no samples: " + why; });
  }
}

EventSink::Needs Paces::needs() const {
  return {.roles = {Role::kRange, Role::kRegion, Role::kGpuApi, Role::kSystemCall},
          .samples = sampled_ != 0,
          .off_cpu_samples = sampled_ != 0};
}

void Paces::add(const Slice& slice) {
  if (!is_replayed(region_, slice.span)) return;
  for_each_name(sites_[slice.site], [&](size_t i) {
    add_to(names_[i].by_thread[slice.thread], region_.clip(slice.span).length());
    names_[i].unsorted.add({slice.span.begin_ns, slice.span.length(), slice.thread},
                           [&](const Cover& next) { cover_outbox_.append(i) = next; });
  });
}

void Paces::add(const Total& total) {
  if (total.calls == 0 || !region_.touches(total.span)) return;
  for_each_name(sites_[total.site], [&](size_t i) {
    names_[i].use.unknown = "is partly known only as a total; record without --threshold";
  });
}

NameSet Paces::of_frame(uint32_t frame) {
  return frames_.of(frame, [&](const format::Frame& next, NameSet& names) {
    for (const FunctionId id : symbols_.place(definitions_, next.module, next.address).functions)
      names |= speedups_.of_function(id) & sampled_;
  });
}

void Paces::add(const Sample& sample) {
  const SampleLabel label = labels_.of(sample.frame);
  if (label.layer == SampleLabel::Layer::kMpi || label.is_own) return;
  const NameSet names = of_frame(sample.frame);
  const bool is_on_cpu = format::is_on_cpu(sample.state);
  if (!sample.time_ns) {
    if (!region_.touches(sample.total_span) || (!is_on_cpu && sample.thread != main_thread_))
      return;
    return for_each_name(names, [&](size_t i) {
      names_[i].use.unknown = "has samples without times; record with a larger --max-size";
    });
  }
  const Interval span = sample.span();
  if (!is_replayed(region_, span)) return;
  if (is_on_cpu || sample.thread == main_thread_) {
    for_each_name(names, [&](size_t i) {
      add_to(names_[i].by_thread[sample.thread], region_.clip(span).length());
    });
  }
  if (sample.thread != main_thread_) return;
  sample_outbox_.append(is_on_cpu ? kOnCpuAddress : kOffCpuAddress) = {
      is_on_cpu ? span.end_ns : span.begin_ns, sample.wall_ns, names};
}

void Paces::finish() {
  for (size_t i = 0; i < names_.size(); ++i)
    names_[i].unsorted.finish([&](const Cover& next) { cover_outbox_.append(i) = next; });
  sort_parcels(covers_ = cover_outbox_.finish());
  sort_parcels(samples_ = sample_outbox_.finish());
}

void Paces::begin(std::set<uint32_t> threads) {
  threads_ = std::move(threads);
  for (size_t i = 0; i < names_.size(); ++i)
    names_[i].covers.emplace(store_, parcels_in(covers_, i, i));
  on_cpu_.emplace(store_, parcels_in(samples_, kOnCpuAddress, kOnCpuAddress));
  off_cpu_.emplace(store_, parcels_in(samples_, kOffCpuAddress, kOffCpuAddress));
}

uint32_t Paces::pace_of(NameSet names) {
  if (names == 0) return 0;
  const auto [entry, is_new] = exact_paces_.try_emplace(names, paces_.size());
  if (is_new) paces_.push_back({names});
  return entry->second;
}

NameSet Paces::open_at(uint64_t time_ns, uint64_t& until_ns) {
  NameSet open = 0;
  for (size_t i = 0; !covers_.empty() && i < names_.size(); ++i) {
    Name& name = names_[i];
    ParcelReader<Cover>& cover = *name.covers;
    for (; cover && cover->begin_ns <= time_ns; cover.next()) {
      if (threads_.contains(static_cast<uint32_t>(cover->thread)))
        name.open_until_ns = std::max(name.open_until_ns, cover->begin_ns + cover->length_ns);
    }
    if (name.open_until_ns > time_ns) {
      open |= NameSet{1} << i;
      until_ns = std::min(until_ns, name.open_until_ns);
    } else if (cover) {
      until_ns = std::min(until_ns, cover->begin_ns);
    }
  }
  return open;
}

void Paces::tally_samples(Interval span) {
  tally_.clear();
  for (auto& sample = *on_cpu_; sample && sample->begin_ns < span.end_ns; sample.next()) {
    if (sample->begin_ns >= span.begin_ns) add_to(tally_[sample->label], sample->length_ns);
  }
  for (auto& pause = *off_cpu_; pause && pause->begin_ns < span.end_ns; pause.next()) {
    if (const uint64_t ns = span.clip({pause->begin_ns, pause->end_ns()}).length(); ns > 0)
      add_to(tally_[pause->label], ns);
    if (pause->end_ns() > span.end_ns) break;
  }
}

// Without samples off the CPU, the time that no sample stands for may be in any function.
uint64_t Paces::whole_of(const Tally& sampled, uint64_t work_ns) const {
  uint64_t ns = 0;
  for (const auto& [names, part_ns] : sampled) add_to(ns, part_ns);
  return process_.coverage.off_cpu ? ns : std::max(ns, work_ns);
}

uint32_t Paces::sampled_pace(NameSet open, uint64_t key, uint32_t fallback) {
  key = hash_combine(key, open);
  if (const auto found = sampled_paces_.find(key); found != sampled_paces_.end())
    return found->second;
  if (sampled_paces_.size() >= kMaxSampledPaces && fallback != 0) return fallback;
  paces_.push_back({open, fallback});
  return sampled_paces_[key] = static_cast<uint32_t>(paces_.size() - 1);
}

void Paces::split(Interval span, uint64_t work_ns, NameSet open, uint64_t place,
                  const TakeWork& take) {
  if (sampled_ == 0) return take(work_ns, pace_of(open));
  tally_samples(span);
  if (work_ns / kEnoughSamples >= process_.facts.period_ns) {
    const uint64_t whole_ns = whole_of(tally_, work_ns);
    uint64_t left_ns = work_ns;
    for (const auto& [names, ns] : tally_) {
      if (names == 0) continue;
      const uint64_t part_ns = std::min(scaled_by(work_ns, ns, whole_ns), left_ns);
      take(part_ns, pace_of(open | names));
      left_ns -= part_ns;
    }
    return take(left_ns, pace_of(open));
  }
  // A kind of stretch without samples takes those of its place, and then those of all.
  uint32_t pace = 0;
  for (const uint64_t key : {uint64_t{0}, place, hash_combine(place, std::bit_width(work_ns))}) {
    const uint32_t wider = std::exchange(pace, sampled_pace(open, key, pace));
    if (pace == wider) break;
    add_to(paces_[pace].work_ns, work_ns);
    for (const auto& [names, ns] : tally_) add_to(paces_[pace].sampled[names], ns);
  }
  take(work_ns, pace);
}

void Paces::count(NameSet names, uint64_t ns) {
  for_each_name(names, [&](size_t i) { add_to(names_[i].use.replayed_ns, ns); });
}

std::vector<double> Paces::factors() const {
  std::vector<double> factors;
  for (const Pace& pace : paces_) {
    // Work that is long enough for several samples and has none is in no known function.
    const Pace* source = &pace;
    while (source->sampled.empty() && source->fallback != 0 &&
           source->work_ns / 4 < process_.facts.period_ns) {
      source = &paces_[source->fallback];
    }
    const auto whole_ns = static_cast<double>(whole_of(source->sampled, source->work_ns));
    for (size_t scenario = 0; scenario < speedups_.scenarios(); ++scenario) {
      double factor = 1;
      for (const auto& [names, ns] : source->sampled) {
        if (ns > 0)
          factor += (speedups_.pace(names, scenario) - 1) * (static_cast<double>(ns) / whole_ns);
      }
      factors.push_back(std::max(factor, 0.0) * speedups_.pace(pace.names, scenario));
    }
  }
  return factors;
}

// The threads of a team run what the main thread does, and get faster with it. If another thread
// spends clearly longer there, the gain depends on waits between threads that no record shows.
std::vector<NameUse> Paces::uses() const {
  constexpr uint64_t kLeastPart = 50;
  std::vector<NameUse> uses;
  for (size_t i = 0; i < names_.size(); ++i) {
    NameUse& use = uses.emplace_back(names_[i].use);
    uint64_t own_ns = 0, other_ns = 0;
    for (const auto& [thread, ns] : names_[i].by_thread) {
      const bool is_own =
          (sampled_ >> i & 1) != 0 ? thread == main_thread_ : threads_.contains(thread);
      is_own ? add_to(own_ns, ns) : void(other_ns = std::max(other_ns, ns));
    }
    add_to(use.replayed_ns, own_ns);
    if (saturating_sub(other_ns, saturating_add(own_ns, own_ns / 4)) >
        region_.length() / kLeastPart) {
      use.unknown = "runs mostly on other threads than the main one of " + process_.label() +
                    ", and the waits between threads are not recorded";
    }
  }
  return uses;
}

}  // namespace hpcprof::report::replay
