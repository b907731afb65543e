// --gpu-metrics-device, through CUPTI's PM sampling.
//
// cuptiPmSamplingDisable is never called: it has been seen to finalise all of CUPTI, while the
// program's destructors may still launch kernels. Stop halts the hardware.

#include "collectors/cuda/sampling/gpu_sampler.h"
#include "collectors/cuda/trace/tracer.h"

#if __has_include(<cupti_pmsampling.h>)

#include <cupti_pmsampling.h>

#include <algorithm>

#include "common/base/rounding.h"
#include "common/hardware/cupti/plan.h"

namespace hpcprof::cuda {
namespace {

// CUPTI refuses a size that it does not know, and later headers add fields.
template <class Params>
Params pm_params(size_t size) {
  Params params{};
  params.structSize = size;
  return params;
}
#define HPCPROF_PM_PARAMS(name, last_field)    \
  pm_params<CUpti_PmSampling_##name##_Params>( \
      CUPTI_PROFILER_STRUCT_SIZE(CUpti_PmSampling_##name##_Params, last_field))

struct PmFunctions {
  bool load(void* library) {
    const auto bind = [library](const char* name, auto& function) {
      return bind_symbol(library, (std::string("cuptiPmSampling") + name).c_str(), function);
    };
    return bind("GetCounterAvailability", get_availability) && bind("Enable", enable) &&
           bind("SetConfig", set_config) && bind("GetCounterDataSize", get_image_size) &&
           bind("CounterDataImageInitialize", reset_image) && bind("Start", start) &&
           bind("Stop", stop) && bind("DecodeData", decode) &&
           bind("GetCounterDataInfo", get_image_info) &&
           bind("CounterDataGetSampleInfo", get_sample_info);
  }

  decltype(&cuptiPmSamplingGetCounterAvailability) get_availability = nullptr;
  decltype(&cuptiPmSamplingEnable) enable = nullptr;
  decltype(&cuptiPmSamplingSetConfig) set_config = nullptr;
  decltype(&cuptiPmSamplingGetCounterDataSize) get_image_size = nullptr;
  decltype(&cuptiPmSamplingCounterDataImageInitialize) reset_image = nullptr;
  decltype(&cuptiPmSamplingStart) start = nullptr;
  decltype(&cuptiPmSamplingStop) stop = nullptr;
  decltype(&cuptiPmSamplingDecodeData) decode = nullptr;
  decltype(&cuptiPmSamplingGetCounterDataInfo) get_image_info = nullptr;
  decltype(&cuptiPmSamplingCounterDataGetSampleInfo) get_sample_info = nullptr;
};

void store_reading(format::DeviceSample& sample, std::string_view name, double value) {
  const auto* const gauge = std::ranges::find(format::kGauges, name, &format::Gauge::name);
  const auto index = static_cast<size_t>(gauge - format::kGauges);
  if (index == format::kGaugeCount) return;
  if (gauge->unit == format::GaugeUnit::kMillionths) value *= 1e4;  // From percent.
  if (value < 0 || value > 1e18) return;
  sample.values[index] = static_cast<uint64_t>(nearest_integer(value));
  sample.measured |= 1U << index;
}

// The sampling of one device.
class PmSession {
 public:
  PmSession(Tracer& tracer, const PmFunctions& pm, uint32_t device)
      : tracer_(tracer), pm_(pm), device_(device) {}

  // On failure the sampler stays off, and the user has been told.
  void open(const cupti::HostApi& host_api, const std::string& chip) {
    if (plan(host_api, chip) && enable() && configure() && make_image()) start();
  }

  void collect() {
    if (!is_started_ || drain() != Drained::kOverflowed) return;
    tracer_.recorder.count(LossKind::kDeviceSampleGaps);
    // After an overflow, CUPTI takes no samples until it is restarted.
    if (stop() && drain() != Drained::kFailed) start();
  }

  void finish() {
    if (is_started_ && stop() && drain() == Drained::kOverflowed) {
      tracer_.recorder.count(LossKind::kDeviceSampleGaps);
    }
  }

 private:
  static constexpr size_t kHardwareBufferBytes = size_t{64} << 20;
  static constexpr uint32_t kSamplesInImage = 1024;
  static constexpr int kMaxImagesAtOnce = 64;

  enum class Drained { kAll, kOverflowed, kFailed };

  bool check(const char* call, CUptiResult result) {
    if (result == CUPTI_SUCCESS) return true;
    tracer_.counters.tell_of_failure(call, result);
    return false;
  }

  bool plan(const cupti::HostApi& host_api, const std::string& name) {
    constexpr const char* kCall = "cuptiPmSamplingGetCounterAvailability";
    auto params = HPCPROF_PM_PARAMS(GetCounterAvailability, pCounterAvailabilityImage);
    params.deviceIndex = device_;
    if (!check(kCall, pm_.get_availability(&params))) return false;
    std::vector<uint8_t> availability(params.counterAvailabilityImageSize);
    params.pCounterAvailabilityImage = availability.data();
    if (!check(kCall, pm_.get_availability(&params))) return false;

    chip_.emplace(host_api, cupti::Profiler::kDeviceSampling, name, std::move(availability));
    if (chip_->failure().empty()) plan_ = cupti::plan_gauges(*chip_);
    if (!plan_.metrics.empty()) return true;
    tracer_.counters.tell_of_failure(
        chip_->failure().empty() ? name + " has no metric that can be sampled" : chip_->failure());
    return false;
  }

  bool enable() {
    auto params = HPCPROF_PM_PARAMS(Enable, pPmSamplingObject);
    params.deviceIndex = device_;
    const bool is_enabled = check("cuptiPmSamplingEnable", pm_.enable(&params));
    object_ = params.pPmSamplingObject;
    return is_enabled;
  }

  // The older chips count cycles of a clock near 1 GHz. Each sample has its own times in any case.
  bool configure() {
    const bool has_timer = !chip_->name().starts_with("TU") && chip_->name() != "GA100";
    auto params = HPCPROF_PM_PARAMS(SetConfig, triggerMode);
    params.pPmSamplingObject = object_;
    params.configSize = plan_.config.image.size();
    params.pConfig = plan_.config.image.data();
    params.hardwareBufferSize = kHardwareBufferBytes;
    params.samplingInterval = kSecond / tracer_.recorder.options.gpu_metrics_frequency;
    params.triggerMode = has_timer ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL
                                   : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL;
    return check("cuptiPmSamplingSetConfig", pm_.set_config(&params));
  }

  bool make_image() {
    std::vector<const char*> names = cupti::pointers_to(plan_.metrics);
    auto params = HPCPROF_PM_PARAMS(GetCounterDataSize, counterDataSize);
    params.pPmSamplingObject = object_;
    params.pMetricNames = names.data();
    params.numMetrics = names.size();
    params.maxSamples = kSamplesInImage;
    if (!check("cuptiPmSamplingGetCounterDataSize", pm_.get_image_size(&params))) return false;
    image_.resize(params.counterDataSize);
    return reset_image();
  }

  bool reset_image() {
    auto params = HPCPROF_PM_PARAMS(CounterDataImage_Initialize, pCounterData);
    params.pPmSamplingObject = object_;
    params.counterDataSize = image_.size();
    params.pCounterData = image_.data();
    return check("cuptiPmSamplingCounterDataImageInitialize", pm_.reset_image(&params));
  }

  void start() {
    auto params = HPCPROF_PM_PARAMS(Start, pPmSamplingObject);
    params.pPmSamplingObject = object_;
    is_first_sample_ = true;
    is_started_ = check("cuptiPmSamplingStart", pm_.start(&params));
  }

  bool stop() {
    auto params = HPCPROF_PM_PARAMS(Stop, pPmSamplingObject);
    params.pPmSamplingObject = object_;
    is_started_ = false;
    return check("cuptiPmSamplingStop", pm_.stop(&params));
  }

  Drained drain() {
    bool has_overflowed = false;
    for (int round = 0; round < kMaxImagesAtOnce && tracer_.may_call_cupti(); ++round) {
      auto params = HPCPROF_PM_PARAMS(DecodeData, overflow);
      params.pPmSamplingObject = object_;
      params.pCounterDataImage = image_.data();
      params.counterDataImageSize = image_.size();
      const CUptiResult result = pm_.decode(&params);
      const bool is_full = result == CUPTI_ERROR_OUT_OF_MEMORY;
      has_overflowed |= is_full || params.overflow != 0;
      if ((!is_full && !check("cuptiPmSamplingDecodeData", result)) || !submit_image() ||
          !reset_image()) {
        if (is_started_) stop();
        return Drained::kFailed;
      }
      if (params.decodeStopReason != CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL) break;
    }
    return has_overflowed ? Drained::kOverflowed : Drained::kAll;
  }

  bool submit_image() {
    auto params = HPCPROF_PM_PARAMS(GetCounterDataInfo, numCompletedSamples);
    params.pCounterDataImage = image_.data();
    params.counterDataImageSize = image_.size();
    if (!check("cuptiPmSamplingGetCounterDataInfo", pm_.get_image_info(&params))) return false;
    const ClockMap clocks = tracer_.read_clocks();
    GpuBatch batch;
    for (size_t index = 0; index < params.numCompletedSamples; ++index) {
      if (std::exchange(is_first_sample_, false)) continue;  // Its values are not to be trusted.
      if (auto sample = read_sample(index, clocks)) batch.device_samples.push_back(*sample);
    }
    if (!batch.device_samples.empty()) tracer_.recorder.submit(std::move(batch));
    return true;
  }

  std::optional<format::DeviceSample> read_sample(size_t index, const ClockMap& clocks) {
    auto params = HPCPROF_PM_PARAMS(CounterData_GetSampleInfo, endTimestamp);
    params.pPmSamplingObject = object_;
    params.pCounterDataImage = image_.data();
    params.counterDataImageSize = image_.size();
    params.sampleIndex = index;
    const std::optional<TimeSpan> span =
        pm_.get_sample_info(&params) == CUPTI_SUCCESS
            ? clocks.convert(params.startTimestamp, params.endTimestamp)
            : std::nullopt;
    const auto values = chip_->evaluate(image_, index, plan_.metrics);
    if (!span || values.empty()) {
      if (std::exchange(has_told_of_gaps_, true)) return std::nullopt;
      tracer_.recorder.notify(
          "gpu-metrics-gaps",
          {"some GPU metrics are left out, because CUPTI gave them no times or no values", ""});
      return std::nullopt;
    }
    format::DeviceSample sample{span->begin_ns, span->end_ns, device_};
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i]) store_reading(sample, plan_.gauges[i], *values[i]);
    }
    return sample;
  }

  Tracer& tracer_;
  const PmFunctions& pm_;
  const uint32_t device_;
  std::optional<cupti::Chip> chip_;
  cupti::GaugePlan plan_;
  CUpti_PmSampling_Object* object_ = nullptr;
  std::vector<uint8_t> image_;
  bool is_started_ = false, is_first_sample_ = false, has_told_of_gaps_ = false;
};

#undef HPCPROF_PM_PARAMS

// A device is sampled until the process ends, whatever becomes of its contexts.
class DeviceMetricsSampler : public GpuSampler {
 public:
  explicit DeviceMetricsSampler(Tracer& tracer) : tracer_(tracer) {}

  bool load() {
    return pm_.load(tracer_.cupti.handle) &&
           host_.load(tracer_.cupti.handle, tracer_.cupti.path).empty();
  }

  void begin_context(CUcontext /*context*/, uint32_t device) override {
    const auto [entry, is_new] = sessions_.try_emplace(device, tracer_, pm_, device);
    if (is_new) entry->second.open(host_, tracer_.counters.claim(device).chip);
  }

  void collect() override {
    for (auto& entry : sessions_) entry.second.collect();
  }

  void finish() override {
    for (auto& entry : sessions_) entry.second.finish();
  }

 private:
  Tracer& tracer_;
  PmFunctions pm_;
  cupti::HostApi host_;
  std::map<uint32_t, PmSession> sessions_;
};

}  // namespace

std::unique_ptr<GpuSampler> make_device_metrics_sampler(Tracer& tracer) {
  if (auto sampler = std::make_unique<DeviceMetricsSampler>(tracer); sampler->load())
    return sampler;
  tracer.counters.tell_of_failure(
      "--gpu-metrics-device needs the CUPTI of CUDA 12.6 or later, and " + tracer.cupti.path +
      " is older; name a newer one with --cupti");
  return nullptr;
}

}  // namespace hpcprof::cuda

#else

std::unique_ptr<hpcprof::cuda::GpuSampler> hpcprof::cuda::make_device_metrics_sampler(
    Tracer& tracer) {
  tracer.counters.tell_of_failure(
      "--gpu-metrics-device needs an hpcprof that is built with CUDA 12.6 or later; rebuild it");
  return nullptr;
}

#endif
