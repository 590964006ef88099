/* Tells one failed test from another, without keeping the output of every run.
 *
 * Every test framework, and most home-made CHECK macros, print `file.cc:12:` or `file.cc(12)` for
 * an assertion that fails. A failing run that cites a new line is therefore news, and Python makes
 * it again with its output kept. A recorded run also notes the thread, step and stack at each such
 * citation, since the assertion is still on the stack while it is being printed. */
#include "detect/exits.h"

#include "core.h"
#include "os/os.h"

enum { LONGEST_EXTENSION = 3, NO_EXTENSION = UINT8_MAX };

/* A framework that has registered some hundred cases takes longer to free them than a quick test
 * takes to run. So one run in 16 does that, and with more cases fewer still. */
enum { LARGE_REGISTRY_BYTES = 256 << 10, BYTES_A_SKIPPED_EXIT = 16 << 10, NEWS_FACTOR = 16 };
/* With this many runs between two exits, a new worker costs less than what it saves them. */
enum { RUNS_A_WORKER = 48 };

static uint32_t runs_an_exit = 1;
/* Whether a run of this worker has freed the cases. It outlasts the reset. */
static bool *has_freed_cases;

/* A citation may come in several writes, as it does through an unbuffered stream. */
static struct {
  uint64_t file;     /* a hash of the word so far */
  uint8_t extension; /* letters since its last dot */
  bool in_number;
  uint32_t number;
} word = {.extension = NO_EXTENSION};
static uint64_t cited[MUZZ_MAX_CITATIONS], output_hash;
static uint32_t cited_count, line_count;

/* A program that takes input may just be refusing it. Where the kernel schedules, there is no
 * telling whether an empty input was read. */
static bool is_test(void) {
  const struct muzz_setup *setup = &muzz_shared->setup;
  if (setup->judging != MUZZ_JUDGING_UNLESS_INPUT) return true;
  return setup->delivery == MUZZ_DELIVERY_STDIN && setup->threading != MUZZ_THREADING_KERNEL &&
         !muzz_os_has_read_input();
}

void muzz_note_start_up(void) {
  if (muzz_shared->setup.generation && muzz_heap_bytes() > LARGE_REGISTRY_BYTES)
    runs_an_exit = muzz_heap_bytes() / BYTES_A_SKIPPED_EXIT;
  has_freed_cases = muzz_lasting(sizeof *has_freed_cases);
}

/* With no other thread left, the exit is the same under every schedule that left the same state. So
 * a sample of the runs is enough for it, and a far larger one of those that showed something new.
 */
static bool may_end_early(void) {
  uint32_t runs = muzz_result->news ? runs_an_exit / NEWS_FACTOR : runs_an_exit;
  /* The mutants of a plan share its seed, so that alone would put them all in the sample or none.
   */
  uint32_t seed = muzz_run->plan.seed;
  return runs && seed && muzz_mix(seed, muzz_shared->control.next) % runs && muzz_scheduling &&
         muzz_live_count == 1 &&
         !(muzz_flags & (MUZZ_RUN_RECORD | MUZZ_RUN_QUIET | MUZZ_RUN_LEAKS)) &&
         muzz_shared->setup.judging == MUZZ_JUDGING_STATUS;
}

/* Freeing the cases writes to all their pages, which each later reset has to read. That is cheaper
 * than a new worker only for as long as the runs go on freeing them, as the exhaustive search's do.
 */
static _Noreturn void end_early(void) {
  if (*has_freed_cases) muzz_taint();
  muzz_end_run(MUZZ_OUTCOME_OK, 0, NULL);
}

void muzz_note_success(void) {
  if (may_end_early()) end_early();
  if (runs_an_exit > RUNS_A_WORKER && muzz_shared->setup.skip_prologue) *has_freed_cases = true;
}

/* For its summary a framework goes through all its cases, so that counts as part of the exit. */
static bool announces_pass(const char *text, size_t size) {
  const char *wanted = muzz_shared->setup.passed_text;
  size_t length = 0;
  while (length < size && wanted[length] && wanted[length] == text[length]) length++;
  return length && !wanted[length] && !muzz_os_forked && !muzz_in_prologue;
}

static void capture_stack(struct muzz_stack *stack) {
  bool scheduling = muzz_scheduling;
  muzz_scheduling = false; /* the unwinder's own locks are no steps of the run */
  muzz_capture_stack(stack, 0);
  muzz_scheduling = scheduling;
}

static void cite(uint64_t file, uint32_t line) {
  uint64_t hash = muzz_mix(file, line);
  for (uint32_t i = 0; i < cited_count; i++)
    if (cited[i] == hash) return;
  if (cited_count == MUZZ_MAX_CITATIONS) {
    cited[cited_count - 1] = muzz_mix(cited[cited_count - 1], hash);
    return;
  }
  cited[cited_count++] = hash;
  if (!(muzz_flags & MUZZ_RUN_RECORD)) return;
  struct muzz_record *record = &muzz_shared->record;
  struct muzz_citation *citation = &record->citations[record->citation_count++];
  *citation = (struct muzz_citation){line, muzz_current->number, muzz_steps};
  capture_stack(&citation->stack);
}

static void scan(char byte) {
  if (word.in_number && byte >= '0' && byte <= '9') {
    word.number = word.number * 10 + (byte - '0');
    return;
  }
  if (word.in_number && word.number && (byte == ':' || byte == ')')) cite(word.file, word.number);
  word.in_number = (byte == ':' || byte == '(') && word.extension - 1U < LONGEST_EXTENSION;
  word.number = 0;
  bool letter = ((byte | ' ') >= 'a' && (byte | ' ') <= 'z') || byte == '+';
  if (byte == '.')
    word.extension = 0;
  else
    word.extension = letter && word.extension != NO_EXTENSION ? word.extension + 1 : NO_EXTENSION;
  word.file = byte == '/' || byte <= ' ' ? 0 : word.file * 31 + byte;
  line_count += byte == '\n';
}

void muzz_scan_output(const char *text, size_t size) {
  if (muzz_starting || !is_test()) return;
  if (announces_pass(text, size) && !muzz_result->news && may_end_early()) end_early();
  muzz_result->cost += size;
  for (size_t i = 0; i < size; i++) scan(text[i]);
  if (muzz_shared->setup.judging != MUZZ_JUDGING_OUTPUT) return;
  for (size_t i = 0; i < size; i++) output_hash = muzz_mix(output_hash, (uint8_t)text[i]);
}

static void note_exit(uint64_t (*locate)(const struct muzz_stack *stack)) {
  struct muzz_stack stack = {0};
  muzz_on_failure();
  capture_stack(&stack);
  /* A framework cites no line for an exception, but it does print more lines. */
  uint32_t lines = muzz_shared->setup.judging == MUZZ_JUDGING_STATUS ? line_count : 0;
  uint64_t status = muzz_mix(muzz_result->code, lines);
  muzz_result->signature = muzz_mix(muzz_mix(locate(&stack), status), output_hash);
  muzz_note_failure(muzz_result->signature);
  if (!(muzz_flags & MUZZ_RUN_RECORD)) return;
  struct muzz_record *record = &muzz_shared->record;
  record->exit = (struct muzz_citation){0, muzz_current->number, muzz_steps, .stack = stack};
  record->failing_thread = muzz_current->number;
}

void muzz_judge_ending(uint64_t (*locate)(const struct muzz_stack *stack)) {
  enum muzz_outcome outcome = muzz_result->outcome;
  if (outcome == MUZZ_OUTCOME_REJECTED || outcome >= MUZZ_OUTCOME_TIMEOUT || !is_test()) return;
  /* To give up after a call has failed is no fault. A framework's assertion still has to hold. */
  if (muzz_result->flags & MUZZ_RESULT_INJECTED && !cited_count) return;
  if (outcome == MUZZ_OUTCOME_OK) {
    if (!muzz_result->code && muzz_shared->setup.judging != MUZZ_JUDGING_OUTPUT) return;
    note_exit(locate);
  }
  muzz_result->flags |= MUZZ_RESULT_FAILED_TEST;
  for (uint32_t i = 0; i < cited_count; i++) {
    muzz_note_failure(cited[i]);
    muzz_result->signature ^= cited[i];
  }
}
