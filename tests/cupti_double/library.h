// The parts of the fake libcupti that only some releases export.
#pragma once

#include "tests/cupti_double/records.h"

namespace cupti_double {

CUptiResult subscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* argument,
                      const CUpti_SubscriberParams* params);
CUptiResult filter_api(CUpti_CallbackDomain domain, CUpti_CallbackId id, bool enable);
CUptiResult dump(CUpti_ActivityKind kind);

// Checks what holds for every call. Returns the code that DOUBLE_FAIL asks of `function`.
CUptiResult enter(const char* function);

}  // namespace cupti_double
