// Children that fail. The comment above each case says how the run should end.
#include "cases.h"

static void use_freed_memory(void) {
  volatile char *block = malloc(4);
  free((char *)block);
  block[0] = 1;
}

static void follow_null(void) { *(volatile int *)8 = 0; }

static pid_t child_that(void (*body)(void)) {
  pid_t child = fork();
  if (!child) body(), _exit(0);
  return child;
}

// CRASH
CASE(the_parent_passes_the_status_on) { exit(status_of(child_that(abort)) != 0); }

// CRASH
CASE(the_parent_ignores_the_status) { status_of(child_that(follow_null)); }

// CRASH
CASE(the_parent_does_not_wait) { child_that(follow_null); }

// CRASH
CASE(the_parent_rejects_its_input_too) { status_of(child_that(follow_null)), exit(2); }

// MEMORY
CASE(the_parent_asserts_success) { assert(status_of(child_that(use_freed_memory)) == 0); }

static void have_a_failing_child(void) { status_of(child_that(use_freed_memory)); }

// MEMORY
CASE(a_grandchild_fails) { status_of(child_that(have_a_failing_child)); }

// OK
CASE(death_tests) {
  assert(status_of(child_that(abort)) == -SIGABRT);
  assert(status_of(child_that(use_freed_memory)) != 0);
}

static void wait_for_ever(void) { pause(); }

// OK
CASE(the_parent_kills_it) {
  pid_t child = child_that(wait_for_ever);
  kill(child, SIGABRT), status_of(child);
}
