// NVTX with the real headers. It needs no GPU.

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

BURNER(outside)
BURNER(inside)

static nvtxEventAttributes_t event_with(int type, nvtxMessageValue_t message) {
  return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                 .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = type,
                                 .message = message};
}

static int push_in(nvtxDomainHandle_t domain, const char* name) {
  const nvtxEventAttributes_t event =
      event_with(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){.ascii = name});
  return nvtxDomainRangePushEx(domain, &event);
}

static void nested(const char* unused) {
  for (int step = 0; step < 10; ++step) {
    CHECK(nvtxRangePushA("step") == 0);
    nap(0.02);
    for (int i = 0; i < 5; ++i) CHECK(nvtxRangePushA("inner") == 1 && nvtxRangePop() == 1);
    nvtxMarkA("here");
    CHECK(nvtxRangePop() == 0);
  }
  CHECK(nvtxRangePop() < 0);
}

static void* end_and_work(void* id) {
  nvtxNameOsThreadA((uint32_t)gettid(), "the helper");
  nvtxRangeEnd(*(nvtxRangeId_t*)id);
  nvtxRangeEnd(*(nvtxRangeId_t*)id);  // Neither the second time nor an unknown id does anything.
  nvtxRangeEnd(12345);
  return NULL;
}

static void every_form(const char* unused) {
  char reused[] = "first";
  nvtxRangePushA(reused), nvtxRangePop();
  reused[0] = 'F';
  nvtxRangePushA(reused), nvtxRangePop();
  nvtxRangePushW(L"\u00e9tape \u6b65 \U0001F600"), nvtxRangePop();
  nvtxRangePushA("a\"b\\c\n\xff"), nvtxRangePop();
  nvtxRangePushA(NULL), nvtxRangePop();

  // Each domain has its own stack, so these two overlap.
  const nvtxDomainHandle_t solver = nvtxDomainCreateA("solver");
  CHECK(push_in(solver, "first") == 0 && nvtxRangePushA("crossing") == 0);
  CHECK(nvtxDomainRangePop(nvtxDomainCreateW(L"solver")) == 0 && nvtxRangePop() == 0);

  const nvtxEventAttributes_t registered = event_with(
      NVTX_MESSAGE_TYPE_REGISTERED,
      (nvtxMessageValue_t){.registered = nvtxDomainRegisterStringW(solver, L"registered")});
  nvtxDomainRangeEnd(solver, nvtxDomainRangeStartEx(solver, &registered));

  pthread_t thread;
  nvtxRangeId_t id = nvtxRangeStartA("across threads");
  nap(0.05);
  CHECK(pthread_create(&thread, NULL, end_and_work, &id) == 0 && pthread_join(thread, NULL) == 0);
}

static void captured(const char* unused) {
  for (int round = 0; round < 2; ++round) {
    nvtxRangePushA("setup"), outside(0.1), nvtxRangePop();
    nvtxRangePushA("solve");
    nvtxRangePushA("solve"), nvtxRangePop();  // The inner one does not close the window.
    nvtxRangePushA("sweep"), inside(0.1), nvtxRangePop();
    nvtxRangePop();
  }
}

static void killed_inside(const char* unused) {
  nvtxRangeStartA("whole run");
  nvtxRangePushA("stuck");
  nap(1.1);
  raise(SIGKILL);
}

static void numbered(const char* count) {
  for (long i = 0; i < atol(count); ++i) {
    char name[32];
    snprintf(name, sizeof name, "step %ld", i);
    nvtxRangePushA(name), nvtxRangePop();
  }
}

static void too_deep(const char* unused) {
  for (int depth = 0; depth < 5000; ++depth) CHECK(nvtxRangePushA("level") == depth);
  for (int depth = 4999; depth >= 0; --depth) CHECK(nvtxRangePop() == depth);
}

static void forked(const char* unused) {
  const nvtxDomainHandle_t domain = nvtxDomainCreateA("family");
  push_in(domain, "both"), nvtxDomainRangePop(domain);
  const pid_t child = fork();
  push_in(domain, "both"), nvtxDomainRangePop(domain);
  if (child == 0) _exit(0);
  CHECK(waitpid(child, NULL, 0) == child);
}

RUN_ONE_OF(SCENARIO(nested), SCENARIO(every_form), SCENARIO(captured), SCENARIO(killed_inside),
           SCENARIO(numbered), SCENARIO(too_deep), SCENARIO(forked))
