/* ThreadSanitizer's annotations, for the variants that lack it.
 *
 * Archer describes OpenMP's synchronisation through them, and programs describe their own. Our
 * checker needs that as much as ThreadSanitizer does, and with Archer loaded everywhere all
 * variants take the same steps. */
#if defined(MUZZ_FAST) || defined(MUZZ_ASAN)
#include "core.h"
#include "explore/explore.h"
#include "races/races.h"

#define ANNOTATION __attribute__((weak))
#pragma clang diagnostic ignored "-Wunused-parameter"

ANNOTATION void __tsan_acquire(const void *object) {
  if (muzz_scheduling) muzz_acquire(object);
}

ANNOTATION void __tsan_release(const void *object) {
  muzz_escape(MUZZ_ESCAPE_ANNOTATION);
  if (muzz_scheduling) muzz_release(object);
}

ANNOTATION void AnnotateHappensAfter(const char *file, int line, const void *object) {
  __tsan_acquire(object);
}

ANNOTATION void AnnotateHappensBefore(const char *file, int line, const void *object) {
  __tsan_release(object);
}

ANNOTATION void AnnotateIgnoreWritesBegin(const char *file, int line) {
  muzz_escape(MUZZ_ESCAPE_ANNOTATION);
  if (muzz_scheduling) muzz_race_ignore(1);
}

ANNOTATION void AnnotateIgnoreWritesEnd(const char *file, int line) {
  if (muzz_scheduling) muzz_race_ignore(-1);
}

ANNOTATION void AnnotateBenignRaceSized(const char *file, int line, const void *start, size_t size,
                                        const char *description) {
  muzz_escape(MUZZ_ESCAPE_ANNOTATION);
  muzz_race_allow(start, size);
}

ANNOTATION void AnnotateBenignRace(const char *file, int line, const void *start,
                                   const char *description) {
  AnnotateBenignRaceSized(file, line, start, 1, description);
}

ANNOTATION void AnnotateIgnoreReadsBegin(const char *file, int line) {
  AnnotateIgnoreWritesBegin(file, line);
}

ANNOTATION void AnnotateIgnoreReadsEnd(const char *file, int line) {
  AnnotateIgnoreWritesEnd(file, line);
}

ANNOTATION void AnnotateNewMemory(const char *file, int line, const void *start, size_t size) {
  muzz_race_forget(start, size);
}

ANNOTATION void __tsan_func_entry(const void *caller) {}
ANNOTATION void __tsan_func_exit(void) {}

/* Archer starts only where this exists. */
ANNOTATION int RunningOnValgrind(void) { return 0; }
#endif
