#include "collectors/cuda/tracer.h"

#include <algorithm>

namespace hpcprof::cuda {

void Tracer::stop(const std::string& why) {
  if (has_stopped_.exchange(true) || why.empty()) return;
  recorder.notify("cuda-stopped", {"CUDA tracing stopped early: " + why, ""});
}

void Tracer::tell_of_missing_records(const std::string& why) {
  if (has_told_of_missing_.exchange(true)) return;
  recorder.notify("cuda-missing", {"some GPU records are missing: " + why, ""});
}

uint32_t Tracer::site_of(FunctionId id) {
  ApiFunction& function = functions[id];
  uint32_t site = function.site.load(std::memory_order_acquire);
  if (site == 0) {
    site = recorder.named_site(Source::kCuda, format::SiteKind::kCall, function.name).id;
    function.site = site;
  }
  return site;
}

// The tightest of a few tries, since any one of them may be interrupted.
ClockMap Tracer::read_clocks() {
  std::optional<ClockMap::Pair> best;
  uint64_t narrowest = UINT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    uint64_t theirs = 0;
    const uint64_t before = now_ns();
    const CUptiResult result = cupti.get_timestamp(&theirs);
    const uint64_t width = now_ns() - before;
    if (result == CUPTI_SUCCESS && width < narrowest) {
      narrowest = width;
      best = {theirs, before + width / 2};
    }
  }
  const std::lock_guard lock(mutex_);
  if (best) clocks_.add(*best);
  return clocks_;
}

void Tracer::add_context(CUcontext context) {
  const std::lock_guard lock(mutex_);
  contexts_.push_back(context);
}

void Tracer::remove_context(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase(contexts_, context);
}

std::vector<CUcontext> Tracer::contexts() const {
  const std::lock_guard lock(mutex_);
  return contexts_;
}

bool Tracer::add_device(uint32_t id) {
  const std::lock_guard lock(mutex_);
  const bool is_new = std::ranges::find(devices_, id) == devices_.end();
  if (is_new) devices_.push_back(id);
  return is_new;
}

bool Tracer::knows_a_device() const {
  const std::lock_guard lock(mutex_);
  return !devices_.empty();
}

}  // namespace hpcprof::cuda
