#include "tools/report/matching/waiting.h"

#include <fmt/format.h>

#include "tools/report/symbols/names.h"

namespace hpcprof::report {

std::string call_text(const CallLine& call, const Symbols& symbols, std::string_view before_via) {
  if (call.via && call.via->function != kUnknownCallers) {
    return fmt::format("{}{}{}", call_text(call.without_via(), symbols), before_via,
                       named_at(symbols.function(call.via->function).name, call.via->line));
  }
  if (!call.line.empty() || call.caller <= kAnonymousCode) return named_at(call.name, call.line);
  return fmt::format("{} from {}", call.name, brief_name(symbols.function(call.caller).name));
}

void Waiting::Thinning::merge(const Thinning& other) {
  for (const auto figure : {&Thinning::since_ns, &Thinning::listed_ns, &Thinning::stretches,
                            &Thinning::uncovered_ns, &Thinning::outside_mpi_ns}) {
    this->*figure = std::max(this->*figure, other.*figure);
  }
}

const char* Waiting::estimated() const {
  if (!thinning.is_extrapolated()) return "";
  WideTime all_ns = 0;
  for (const Wait& wait : waits) all_ns += wait.ns;
  return unexplained_ns > all_ns / 2 ? "at least " : "an estimated ";
}

uint64_t Waiting::most_useful_ns() const {
  return ranks.empty() ? 0 : std::ranges::max(ranks, {}, &Rank::useful_ns).useful_ns;
}

uint64_t Waiting::mean_useful_ns() const {
  WideTime sum = 0;
  for (const Rank& rank : ranks) sum += rank.useful_ns;
  return ranks.empty() ? 0 : narrow(sum / ranks.size());
}

}  // namespace hpcprof::report
