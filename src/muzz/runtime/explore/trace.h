/* The contract between search/exhaustive and the runtime: the paths that runs follow, and the
 * traces that they leave. Python reads this file too. It all lies in `muzz_shared.exploration`. */
#pragma once
#include <stdint.h>

enum muzz_trace_limits {
  /* A set of lanes is one word. Lane 0 is the timer's, and a thread has its number plus one. */
  MUZZ_LANES = 64,
  MUZZ_TIMER_LANE = 0,
  /* A move is the lane that takes a step, or the value of a decision plus this. */
  MUZZ_VALUE_MOVE = 128,
  /* For one run. A longer one has far too many orders anyway. */
  MUZZ_MAX_MOVES = 4096,
  MUZZ_MAX_EVENTS = 32768,
  /* For one batch. */
  MUZZ_BATCH_PATHS = 2048,
  MUZZ_BATCH_MOVES = 524288,
  MUZZ_BATCH_EVENTS = 524288,
  MUZZ_SPIN_SLOTS = 4096,
  MUZZ_LIMITED_KINDS = 32,
  MUZZ_NO_LIMIT = 255,
};

enum muzz_event_kind {
  MUZZ_EVENT_STEP,  /* lane `move` runs, of those in `word`. The events up to the next are its. */
  MUZZ_EVENT_VALUE, /* a decision among `word` values */
  MUZZ_EVENT_TOUCH, /* of `bytes`, a mask, in the eight bytes at `word` */
  MUZZ_EVENT_WAKE,  /* lane `move` could not have gone on before this step */
  MUZZ_EVENT_JOIN,  /* this step could not have come before lane `move` ended */
};

/* Two steps commute unless they touch the same byte and one of them writes it. */
enum muzz_event_flags {
  MUZZ_FLAG_WRITES = 1,
  MUZZ_FLAG_MIGHT_WRITE = 2, /* a compare-exchange that failed */
  MUZZ_FLAG_WAITS = 4,       /* the step cannot be taken while this mutex is held */
  MUZZ_FLAG_LOCKS = 8,
  MUZZ_FLAG_UNLOCKS = 16,
  /* Whether a step touches this object may depend on what the step reads. */
  MUZZ_FLAG_UNFORESEEN = 32,
  MUZZ_FLAG_GLOBAL = 64,   /* on a step: it commutes with no other */
  MUZZ_FLAG_PENDING = 128, /* on a step: the thread was still waiting to take it at the end */
};

/* Objects that are no memory of the program's. No address is as low. */
enum muzz_abstract_objects {
  MUZZ_OBJECT_CLOCK = 8,
  MUZZ_OBJECT_KERNEL = 16,
  MUZZ_OBJECT_EXIT = 24,
  MUZZ_OBJECT_THREADS = 32, /* and those after it, one for each thread */
};

struct muzz_event {
  int64_t word;
  uint32_t site;
  uint8_t kind;
  uint8_t move;
  uint8_t flags;
  uint8_t bytes; /* on a step: the lane that goes on unless it is preempted, or MUZZ_LANES */
};

/* What a run did that the search cannot follow. Each has a row in search/exhaustive/claim.py. */
enum muzz_escape {
  MUZZ_ESCAPE_LENGTH = 1,
  MUZZ_ESCAPE_THREADS = 2,
  MUZZ_ESCAPE_LIBRARY = 4,
  MUZZ_ESCAPE_SIGNAL = 8,
  MUZZ_ESCAPE_PROCESS = 16,
  MUZZ_ESCAPE_CANCEL = 32,
  MUZZ_ESCAPE_ABANDONED = 64,
  MUZZ_ESCAPE_ANNOTATION = 128,
  MUZZ_ESCAPE_STALL = 256,
  MUZZ_ESCAPE_ENDING = 512,
  /* These come of muzz_withhold. */
  MUZZ_ESCAPE_UNTRIED_LOAD = 131072,
  MUZZ_ESCAPE_START_UP = 262144,
  MUZZ_ESCAPE_NAME = 524288,
  MUZZ_ESCAPE_MAIN_LEAVES = 1048576,
  MUZZ_ESCAPE_PRIORITY = 2097152,
  MUZZ_ESCAPE_KEY = 4194304,
  /* Python tells these. */
  MUZZ_ESCAPE_SUSPECT = 1024,
  MUZZ_ESCAPE_STATUS = 2048,
  MUZZ_ESCAPE_DIVERGED = 4096,
  MUZZ_ESCAPE_FAILED = 8192,
  MUZZ_ESCAPE_UNFINISHED = 16384,
  MUZZ_ESCAPE_RACE = 32768,
  MUZZ_ESCAPE_OUTPUT = 65536,
};

/* What a run met that the claim has to mention. The bits below are for the kinds of decision. */
enum muzz_met {
  MUZZ_MET_SPIN = 0x1000000,
  MUZZ_MET_REUSE = 0x2000000, /* a block was allocated where a freed one would have served */
  MUZZ_MET_TIME = 0x4000000,
  MUZZ_MET_WEAK = 0x20000000,   /* an atomic operation that is weaker than seq_cst */
  MUZZ_MET_SUCCESS = 0x8000000, /* Python tells these two, by the exit status */
  MUZZ_MET_ERROR = 0x10000000,
};

/* A run makes its `forced` moves, then the rest of its `length` while they apply, then its own. */
struct muzz_path {
  int64_t asleep; /* lanes whose next steps, from the last forced move, other paths cover */
  uint32_t start; /* in `moves` */
  uint16_t forced;
  uint16_t length;
  /* The rest is for Python alone. */
  uint32_t check;  /* a hash of the sites of the moves before the last forced one */
  uint16_t floor;  /* so many moves are shared with the paths of other workers */
  uint16_t holder; /* the worker that it is lent to, if it is not 0 */
};

struct muzz_trace {
  uint32_t start; /* in `events` */
  uint32_t count;
  uint32_t escapes;
  uint32_t met;
  uint32_t wanted_point; /* a site, or 0: see hidden.c */
};

struct muzz_exploration {
  uint64_t thread_routine; /* the runtime keeps here where libstdc++ begins a thread */
  uint32_t event_count;
  /* For each kind of decision, how often one thread may have a value that is not calm. */
  uint8_t most[MUZZ_LIMITED_KINDS];
  uint8_t spins[MUZZ_SPIN_SLOTS]; /* by site: a loop there has been seen to repeat its state */
  struct muzz_path paths[MUZZ_BATCH_PATHS]; /* a run's is at `plan.focus` */
  struct muzz_trace traces[MUZZ_BATCH_PATHS];
  uint8_t moves[MUZZ_BATCH_MOVES];
  struct muzz_event events[MUZZ_BATCH_EVENTS];
};
