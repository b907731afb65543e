// Different functions that read alike. Each works for 40 ms.
#include "work.h"

#define INLINED __attribute__((always_inline))
#define APART __attribute__((noinline))

template <class Body>
inline INLINED void forall(Body body) {  // forall is defined
  body(0L);
}

namespace {

inline INLINED void scale(int) { WORK(40); }            // scale for int
inline INLINED void scale(const double*) { WORK(40); }  // scale for double

template <int kOrder>
inline INLINED void stencil() {  // stencil is defined
  WORK(40);
}

}  // namespace

__attribute__((noinline)) void step(int) {
  forall([](long) INLINED { WORK(40); });  // the first lambda
  forall([](long) INLINED { WORK(40); });  // the second lambda
}

int main() {
  WORK(150);  // On a busy machine, the recording thread starts the ticks late.
  step(1);
  [](auto) INLINED { WORK(40); }(1);  // a generic lambda
  [](int) APART { WORK(40); }(1);     // a lambda of its own
  scale(1);
  scale(nullptr);
  stencil<2>();
  stencil<4>();
}
