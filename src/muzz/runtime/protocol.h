/* The contract between Python and the runtime: one block of shared memory, and two pipes.
 *
 * Python fills `runs` and `inputs` and sets `serving`. The runtime makes the runs, fills `results`
 * and clears it. A byte on a pipe only wakes the other side, since a worker can die anywhere.
 * Python reads this same file through cffi, so it holds only enums and structs. Pages that nobody
 * touches cost nothing. */
#pragma once
#include <stdint.h>

enum muzz_limits {
  MUZZ_PROTOCOL = 1,
  MUZZ_MAX_RUNS = 4096,
  MUZZ_INPUT_BYTES = 67108864,
  MUZZ_MAX_SITES = 4194304,
  MUZZ_MAX_EDGES = 4194304,
  MUZZ_MAX_LIVE_THREADS = 4096,
  MUZZ_MAX_THREADS = 262144,
  MUZZ_MAX_DECISIONS = 2097152,
  MUZZ_MAX_STEPS = 4194304,
  MUZZ_PROFILE_STEPS = 32768,
  MUZZ_MAX_PAIRS = 65536,
  MUZZ_MAX_FAULTS = 64,
  MUZZ_MAX_SUSPECTS = 4096,
  MUZZ_MAX_RACES = 256,
  MUZZ_MAX_ACQUISITIONS = 8192,
  MUZZ_MAX_HELD = 8,
  MUZZ_MAX_CYCLE = 6, /* locks. The number of paths to try grows exponentially with it. */
  MUZZ_MAX_CITATIONS = 64,
  MUZZ_MAX_REORDERINGS = 256,
  MUZZ_MAX_STRONGER = 256,
  MUZZ_MAX_STEP_STACKS = 1024,
  MUZZ_MAX_HELD_LOCKS = 256,
  MUZZ_ARGUMENT_BYTES = 131072,
  MUZZ_MAX_FRAMES = 48,
  MUZZ_MAX_COMPARISONS = 16384,
  MUZZ_MAX_WEIGHTS = 65536,
  MUZZ_SEEN_SLOTS = 65536,
  MUZZ_EXPLORATION_WORDS = 1441792, /* for struct muzz_exploration, of explore/trace.h */
  MUZZ_FORKS = 3,
  MUZZ_RULES = 3,
  MUZZ_MAX_DECISION_KINDS = 18,
  MUZZ_MACHINE_KINDS = 4, /* the kinds from MUZZ_DECISION_PROCESSORS on */
  MUZZ_MAX_PROCESSORS = 64,
  MUZZ_AIMS = 2,
  MUZZ_MAX_CHANCES = 4096,
  MUZZ_MAX_INJECTIONS = 4,
  MUZZ_USUAL_STACK = 8388608, /* Linux's default size */
  MUZZ_PATH_BYTES = 4096,
  /* Python sends this to the running kernel thread to end a run for `control.stop_reason`. */
  MUZZ_STOP_SIGNAL = 64,
};

/* High enough that a target's own descriptors are numbered as they would be without us. */
enum muzz_descriptors {
  MUZZ_FIRST_FD = 1000,
  MUZZ_COMMAND_FD = 1000,
  MUZZ_REPLY_FD = 1001,
  MUZZ_REPORT_FD = 1002, /* what the sanitizers print */
  MUZZ_PAGEMAP_FD = 1003,
  MUZZ_SPARE_FD = 1004,  /* and those after it, for the layer between target and kernel */
  MUZZ_KEEPER_FD = 1014, /* and the next: the pipes to and from executor/isolation/keeper.py */
  MUZZ_LAST_FD = 1015,
};

/* In the paper's modes, the real-time priority of the thread that ends real-time scheduling. The
 * target's threads get lower ones. Only their order matters. */
enum muzz_priorities { MUZZ_WATCHDOG_PRIORITY = 16 };

/* ---- Set once, before the program starts ---- */

enum muzz_threading {
  MUZZ_THREADING_FIBERS, /* our scheduler, one kernel thread, reset in place */
  MUZZ_THREADING_REAL,   /* our scheduler, real threads that pass a baton, a fork per run */
  MUZZ_THREADING_KERNEL, /* the kernel's scheduler, a fork per run */
};

enum muzz_delivery { MUZZ_DELIVERY_HARNESS, MUZZ_DELIVERY_STDIN, MUZZ_DELIVERY_FILE };

/* When a run that exits may be a failed test. */
enum muzz_judging {
  MUZZ_JUDGING_UNLESS_INPUT, /* its status is not 0, and it took no input */
  MUZZ_JUDGING_STATUS,       /* its status is not 0 */
  MUZZ_JUDGING_OUTPUT,       /* always, since only Python can tell from what it printed */
};

/* What the crash or memory error of a forked child comes to. */
enum muzz_deaths {
  MUZZ_DEATHS_FATAL,   /* the run ends with it */
  MUZZ_DEATHS_SPARED,  /* the child exits with 0 instead */
  MUZZ_DEATHS_IGNORED, /* only the parent sees it */
  MUZZ_DEATHS_PLANNED, /* likewise, and so whenever the same death recurs */
};

/* The runtime may raise `pool`, the stack sizes or `fork_early` and ask for a restart. */
struct muzz_setup {
  uint32_t protocol;
  uint32_t threading;
  uint32_t delivery;
  uint32_t deaths; /* a muzz_deaths; it may change between batches */
  uint32_t judging;
  uint32_t skips_sleeps; /* a sleep during which others keep working ends soon, however long */
  uint32_t pool;         /* threads that can exist at once on fibers */
  uint32_t fork_early;   /* start-up leaves state that a fork cannot copy, so each run repeats it */
  uint32_t isolated;     /* the program runs in namespaces: see os/confinement.h */
  uint32_t direct;       /* make runs[0] in this very process and exit: for debuggers */
  uint32_t skip_prologue; /* runs begin where main first does something that can vary */
  /* If it is not 0, each change of it has the prologue and the snapshot made anew, without another
   * start-up. */
  uint32_t generation;
  uint32_t machine[MUZZ_MACHINE_KINDS]; /* as in a plan, for start-up and the prologue */
  int32_t descriptors[3]; /* inherited ones, to become MUZZ_COMMAND_FD, _REPLY_FD and _REPORT_FD */
  uint64_t stack_bytes;
  uint64_t stack_extra_percent; /* what a thread that asks for a small stack gets on top */
  uint64_t overflowing_call;    /* one that was seen to recurse past the stack that it may use */
  uint64_t memory_bytes;
  uint64_t output_bytes;         /* how much of what a recorded run prints is kept */
  uint64_t watched_block;        /* the heap block whose allocation and freeing are recorded */
  uint64_t resident_bytes;       /* the same limit, with room for what the variant's checks add */
  char program[MUZZ_PATH_BYTES]; /* the user's own build, which the program takes itself for */
  char scratch[MUZZ_PATH_BYTES]; /* a folder that only this program uses */
  char input_path[MUZZ_PATH_BYTES];   /* what `@@` became; inside `scratch` */
  char mutator_path[MUZZ_PATH_BYTES]; /* the library behind LLVMFuzzerMutate, or empty */
  char kept_files[MUZZ_PATH_BYTES];   /* a folder to move each run's files to, or empty */
  /* With a `generation`, main's arguments after its name, each ended by a zero byte. They and
   * `judging` may change between batches, so that a program starts up once for all its cases. */
  uint64_t argument_count;
  char passed_text[32]; /* what a framework begins to print once the only case has passed, if known
                         */
  char arguments[MUZZ_ARGUMENT_BYTES];
};

/* ---- What to run ---- */

/* What a guarded site does. Python sets each site's level between batches. */
enum muzz_level {
  MUZZ_LEVEL_OFF,
  MUZZ_LEVEL_POINT, /* another thread may go first */
};

/* What an atomic load may see. */
enum muzz_memory_model { MUZZ_MODEL_C11, MUZZ_MODEL_X86, MUZZ_MODEL_SC };

enum muzz_strategy {
  MUZZ_STRATEGY_CALM, /* switch only when forced to, and then to the next thread in turn */
  MUZZ_STRATEGY_POS,
  MUZZ_STRATEGY_PCT,
  MUZZ_STRATEGY_SURW,
  MUZZ_STRATEGY_SITES, /* a random order of code sites, in which alike threads are one kind */
  MUZZ_STRATEGY_WALK,
};

enum muzz_run_flags {
  MUZZ_RUN_CHECK = 1,        /* check every access for races */
  MUZZ_RUN_RECORD = 2,       /* fill `record`, and keep what the target prints */
  MUZZ_RUN_TRACE = 4,        /* list the steps; without RECORD, MUZZ_PROFILE_STEPS, none routine */
  MUZZ_RUN_FOLLOW = 8,       /* take decisions from `script` for the first `follow_steps` steps */
  MUZZ_RUN_ALL_POINTS = 16,  /* every site is a scheduling point */
  MUZZ_RUN_REUSE = 32,       /* the allocator hands a freed block out again at once */
  MUZZ_RUN_PATIENT = 64,     /* do not give the run up merely because it seems stuck */
  MUZZ_RUN_LIST_EDGES = 128, /* list the edges taken, even if none is new */
  MUZZ_RUN_COMPARE = 256,    /* fill `comparisons` */
  MUZZ_RUN_MUTATE = 512,     /* do not run the input: hand it to the harness's own mutator */
  MUZZ_RUN_CROSS = 1024,     /* likewise to its crossover, with the input at `other_offset` */
  MUZZ_RUN_QUIET = 2048,     /* leave what has been seen as it is, and report no news */
  MUZZ_RUN_PROLOGUE = 4096,  /* stop after the prologue, as REJECTED if runs could skip it */
  MUZZ_RUN_HOLD = 8192,      /* keep one thread from running, as `control.hold` says */
  MUZZ_RUN_PROVE = 16384,    /* take unseen code to synchronise, and record weak atomics' races */
  MUZZ_RUN_LOCK_ORDER = 32768, /* look for cycles in the order of locks */
  MUZZ_RUN_WAKE = 65536,       /* at a deadlock, look for a thread that has lost a wake-up */
  /* Keep locals off the stack, to find uses after return. The runtime clears this if a run fails
   * without it too. */
  MUZZ_RUN_FAKE_STACK = 1048576,
  MUZZ_RUN_HURRIED = 131072,  /* skip to any deadline or timer that threads work or spin towards */
  MUZZ_RUN_FORMAT_1 = 262144, /* keep to the rules under which schedules of format 1 were made */
  MUZZ_RUN_CALLERS = 524288,  /* record a suspect in a primitive once for each of its callers */
  MUZZ_RUN_SURVIVORS = 16777216, /* record the live threads even if the run ends well */
  MUZZ_RUN_EXPLORE = 1073741824, /* follow a path of the exhaustive search: see explore/explore.h */
  MUZZ_RUN_LENIENT = 2097152,    /* let invalid reads pass */
  MUZZ_RUN_LEAKS = 4194304,      /* look for lost heap blocks at the end */
};

enum muzz_rule_flags {
  MUZZ_RULE_ONE = 1,   /* hold only the first thread to arrive */
  MUZZ_RULE_EAGER = 2, /* once released, a held thread runs before any other */
};

/* Once `held` has run `skip` times, keep threads from running it until other threads have run
 * `until` `count` times. With no such site, until nothing else can run. */
struct muzz_rule {
  uint32_t held;
  uint32_t until;
  uint8_t skip;
  uint8_t count;
  uint16_t flags;
};

/* After `step` choices, go on with other random numbers. A mutant of a plan thus shares its
 * beginning. */
struct muzz_fork {
  uint32_t step;
  uint32_t seed;
};

/* Once `site` has come to a decision of this kind `skip` times, the next `count` get `value`. */
struct muzz_aim {
  uint32_t site;
  uint32_t skip;
  uint16_t number; /* Python's name for it */
  uint8_t kind;
  uint8_t value;
  uint8_t count;
};

struct muzz_plan {
  uint32_t seed;
  uint32_t entropy; /* varies what TSan forgets; under format 1 it seeds the random numbers */
  uint32_t steps;   /* how many choices to expect */
  uint32_t focus;   /* SURW: where in `weights` its variable is described */
  /* If there are any, the run takes these decisions of `kept_scripts`, and no others. */
  uint32_t script_start;
  uint32_t script_count;
  uint8_t strategy;
  uint8_t depth;   /* PCT: priority changes. WALK: switches once in 2^depth steps. */
  uint8_t unlocks; /* switch before an unlock too, even where nothing was done under the lock */
  uint8_t is_relentless; /* a thread that spins goes first, in case its loop ends by itself */
  /* For each kind of decision: the odds in 256 of a value that is not the calm one, and how many
   * times in a run muzz_decide may give one. */
  uint8_t odds[MUZZ_MAX_DECISION_KINDS];
  uint8_t most[MUZZ_MAX_DECISION_KINDS];
  struct muzz_fork forks[MUZZ_FORKS];
  struct muzz_rule rules[MUZZ_RULES];
  uint32_t machine[MUZZ_MACHINE_KINDS]; /* the values of those decisions, even with a script */
  uint32_t inject;                      /* a bit for each kind of decision that --inject allows */
  struct muzz_aim aims[MUZZ_AIMS];
};

struct muzz_run {
  uint32_t input_offset;
  uint32_t input_size;
  uint32_t flags;
  uint32_t capacity; /* MUTATE and CROSS: room at `input_offset`; `input_size` is updated */
  uint32_t other_offset;
  uint32_t other_size;
  struct muzz_plan plan;
};

/* ---- What happened ---- */

enum muzz_outcome {
  MUZZ_OUTCOME_OK,
  MUZZ_OUTCOME_REJECTED, /* the harness returned -1 */
  MUZZ_OUTCOME_CRASH,    /* `code` is the signal */
  MUZZ_OUTCOME_MEMORY,   /* an invalid access or free */
  MUZZ_OUTCOME_DEADLOCK, /* no thread can run, or those that can only time out and wait again */
  MUZZ_OUTCOME_LIVELOCK, /* threads run on and on under a fair schedule */
  MUZZ_OUTCOME_TIMEOUT,  /* Python ended the run */
  MUZZ_OUTCOME_OUT_OF_MEMORY, /* the run held more than `memory_bytes`, or was about to */
  MUZZ_OUTCOME_SERVING,       /* the threads wait only for clients; `message` names the call */
  MUZZ_OUTCOME_LIMIT,         /* too much output, or too many threads, files or processes */
  MUZZ_OUTCOME_UNCONTROLLED, /* the target waits where the scheduler cannot follow: see `message` */
  MUZZ_OUTCOME_RESTART,      /* `setup` was raised: start the program again */
  MUZZ_OUTCOME_LOST,         /* the process ended and left no result; `code` is its wait status */
  MUZZ_OUTCOME_TOO_COSTLY,   /* the run was broken off, as it passed `control.most_cost` */
};

enum muzz_news {
  MUZZ_NEWS_EDGE = 1,
  MUZZ_NEWS_COUNT = 2,        /* an edge was taken a new number of times */
  MUZZ_NEWS_PAIR = 4,         /* two sites met for the first time */
  MUZZ_NEWS_INTERLEAVING = 8, /* known pairs came in a new order */
  MUZZ_NEWS_FAILURE = 16,     /* a failure whose signature is new or rare; it ends the batch */
  MUZZ_NEWS_SUSPECT = 32,     /* a pair that may be a bug; it ends the batch */
};

enum muzz_result_flags {
  MUZZ_RESULT_FAILED_TEST = 32768,     /* it may be one: see muzz_judging */
  MUZZ_RESULT_NEEDS_ISOLATION = 16384, /* that is why it is UNCONTROLLED */
  MUZZ_RESULT_RACE_CHECKED = 8192,     /* every access that could race was checked */
  MUZZ_RESULT_HANDLED = 4096,          /* a CRASH whose handler would have let the program exit */
  MUZZ_RESULT_INJECTED = 2048,         /* a call failed or came up short, under --inject */
  MUZZ_RESULT_HIT = 1024,              /* the run got to the first of its aims */
  MUZZ_RESULT_READ_INPUT = 1,
  MUZZ_RESULT_DIVERGED = 2,        /* the run left its script */
  MUZZ_RESULT_POLLING = 4,         /* a DEADLOCK or LIVELOCK that patience might have ended */
  MUZZ_RESULT_TIMED = 8,           /* a thread waited with a deadline, or set a timer */
  MUZZ_RESULT_WAITED = 16,         /* a thread waited on a condition variable */
  MUZZ_RESULT_SKIPPED_SLEEP = 256, /* by `setup.skips_sleeps`, beyond the stall */
  MUZZ_RESULT_SPUN = 512,   /* a patient run went on where another would have been given up */
  MUZZ_RESULT_RESUMED = 64, /* it shares the opening of the run before, so `cost` leaves that out */
  MUZZ_RESULT_SHARES = 128, /* the next run can do that */
  MUZZ_RESULT_REPEATS = 32, /* a DEADLOCK or LIVELOCK whose state was seen to repeat */
};

struct muzz_result {
  uint8_t outcome;
  uint8_t news;
  uint16_t flags;
  int32_t code;     /* exit status or signal */
  uint32_t threads; /* started by the target */
  uint32_t steps;
  uint32_t edges_offset; /* into `edges`, for a run with new coverage or LIST_EDGES */
  uint32_t edges_count;
  uint32_t choices;   /* steps at which more than one thread could run */
  uint32_t libraries; /* a bit for each prebuilt library that was called: see __muzz_call */
  uint64_t cost;      /* work done, in about nanoseconds, counted and never timed */
  uint64_t opening;   /* the cost of a long opening that runs can share, if it is traced or does */
  uint64_t path;      /* a hash of the edges taken and their bucketed counts */
  uint64_t order;     /* a hash of the steps: who did what where */
  uint64_t context;   /* the paper's context signature */
  uint64_t signature; /* tells one failure from another, roughly */
};

enum muzz_pair_kind {
  MUZZ_PAIR_ORDER,   /* two threads' conflicting points on one object came in this order */
  MUZZ_PAIR_SHARED,  /* two threads' conflicting accesses, ordered by synchronisation */
  MUZZ_PAIR_NESTED,  /* a lock was taken at `second` while one from `first` was held */
  MUZZ_PAIR_RACE,    /* the clocks do not order two accesses. This and those below are suspects. */
  MUZZ_PAIR_WITNESS, /* `first` was run while another thread stood before `second` */
  MUZZ_PAIR_LOCK_CYCLE, /* hashes of two places that take locks in a cycle */
  MUZZ_PAIR_MISUSE,     /* at `first`; `second` is the muzz_misuse */
  MUZZ_PAIR_LEAK,       /* a thread started at `first` was neither joined nor detached */
  MUZZ_PAIR_UNDEFINED,  /* `first` tells the check from others; `second` is the muzz_undefined */
  MUZZ_PAIR_LOST_BLOCK, /* `first` is a hash of where a block that has leaked was allocated */
};

/* Reported when first seen. A suspect is reported again each time its count has grown fourfold. */
struct muzz_pair {
  uint32_t first;
  uint32_t second;
  uint16_t kind;
  uint16_t run;
};

/* An operation that could have failed, in a place or at a stage where none was seen before. */
struct muzz_chance {
  uint32_t site;
  uint32_t visit;   /* how often the run had been there */
  uint32_t allowed; /* a bit for each value that the decision can have */
  uint16_t kind;
  uint16_t run;
};

/* What a thread is about to do, or waits to do. */
enum muzz_op {
  MUZZ_OP_READ,
  MUZZ_OP_ATOMIC_READ,
  MUZZ_OP_READ_LOCK,
  MUZZ_OP_WRITE, /* from here on an operation conflicts with any other on its object */
  MUZZ_OP_ATOMIC_WRITE,
  MUZZ_OP_ATOMIC_UPDATE,
  MUZZ_OP_FREE,
  MUZZ_OP_LOCK,
  MUZZ_OP_TRY_LOCK,
  MUZZ_OP_WRITE_LOCK,
  MUZZ_OP_UNLOCK,
  MUZZ_OP_WAIT,
  MUZZ_OP_SIGNAL,
  MUZZ_OP_BROADCAST,
  MUZZ_OP_BARRIER,
  MUZZ_OP_SEMAPHORE_WAIT,
  MUZZ_OP_SEMAPHORE_POST,
  MUZZ_OP_ONCE,
  MUZZ_OP_DESTROY,
  MUZZ_OP_FUTEX_WAIT,
  MUZZ_OP_FUTEX_WAKE,
  MUZZ_OP_IO, /* the object is the descriptor */
  MUZZ_OP_POLL,
  MUZZ_OP_CALL,    /* into prebuilt code; the object stands for its hidden state */
  MUZZ_OP_RESULT,  /* of such a call, which points into that state */
  MUZZ_OP_REENTER, /* a signal handler needs a lock that the call which it interrupted holds */
  MUZZ_OP_KILL,
  MUZZ_OP_SIGNAL_WAIT,
  MUZZ_OP_CHILD_WAIT,
  MUZZ_OP_CANCEL,
  MUZZ_OP_CREATE, /* for this, START, JOIN, END and CANCEL the object is a thread's number */
  MUZZ_OP_START,
  MUZZ_OP_JOIN,
  MUZZ_OP_END,
  MUZZ_OP_LINGER, /* the thread has done its work, and has yet to end */
  MUZZ_OP_SLEEP,
  MUZZ_OP_YIELD,
  MUZZ_OP_WORK, /* a turn of a loop, at which the thread is interrupted: see work.c */
  MUZZ_OP_EXIT,
  MUZZ_OP_DRAIN, /* the harness has returned, and other threads finish what they were doing */
};

/* Each has a row in schedule/decisions.py. */
enum muzz_decision_kind {
  MUZZ_DECISION_FORCED,    /* the thread waits, yields or has ended */
  MUZZ_DECISION_PREEMPT,   /* it could have gone on */
  MUZZ_DECISION_TIMEOUT,   /* the chosen thread's deadline came while some thread could still run */
  MUZZ_DECISION_SPURIOUS,  /* 1: the thread's condition wait returns for no reason */
  MUZZ_DECISION_INTERRUPT, /* 1: the signal in hand came during a call that holds a lock of libc's
                            */
  MUZZ_DECISION_WAITER,    /* of several waiters, a signal picks this one */
  MUZZ_DECISION_STALE,     /* of the older stores that it may, an atomic operation reads this one */
  MUZZ_DECISION_OVERTAKEN, /* a store goes this far back in modification order */
  MUZZ_DECISION_PROCESSORS,   /* how many there are */
  MUZZ_DECISION_CLOCK,        /* the microseconds by which its first reading is past the hour */
  MUZZ_DECISION_RANDOM,       /* the stream of random numbers */
  MUZZ_DECISION_EARLY_RANDOM, /* likewise, during start-up */
  MUZZ_DECISION_EXCHANGE,     /* 1: a weak compare-exchange fails for no reason */
  MUZZ_DECISION_THREADS,      /* 1: a thread cannot be created */
  MUZZ_DECISION_MEMORY,       /* 1: memory cannot be allocated */
  MUZZ_DECISION_IO,           /* a muzz_io_fault */
};

enum muzz_io_fault {
  MUZZ_IO_EIO = 1,
  MUZZ_IO_ENOSPC,
  MUZZ_IO_EMFILE,
  MUZZ_IO_ENOMEM,
  MUZZ_IO_ENOBUFS,
  MUZZ_IO_EINTR,
  MUZZ_IO_HALF, /* the call transfers at most half of what it was asked to */
  MUZZ_IO_ONE_BYTE,
};

/* A thread's key is its parent's times the factor, plus its ordinal among the parent's children. */
enum muzz_thread_keys { MUZZ_KEY_MAIN = 1, MUZZ_KEY_FACTOR = 0x100000001b3 };

struct muzz_decision {
  uint64_t thread;
  uint64_t value; /* a thread's key or a number, by kind; 0 is the calm value */
  uint32_t site;
  uint32_t occurrence; /* how many times the thread had come to a decision at this site before */
  uint32_t kind;
  uint32_t step;
};

/* Threads are numbered in order of creation, from 0 for the main thread. */
struct muzz_step {
  uint64_t object;
  /* What the memory held before an access; the mutex that a WAIT lets go of; for other steps on a
   * lock or the like, the site that allocated it; for END, whether the thread was cancelled. */
  uint64_t value;
  int64_t time; /* virtual nanoseconds since the run began */
  uint32_t thread;
  uint32_t site;
  uint32_t occurrence;
  uint32_t op;
};

struct muzz_stack {
  uint32_t depth;
  uint32_t exact; /* frames[0] is the faulting instruction, not a return address */
  uint64_t frames[MUZZ_MAX_FRAMES];
};

struct muzz_step_stack {
  uint64_t step;
  struct muzz_stack stack;
};

struct muzz_birth {
  uint64_t key;
  uint64_t routine;
  uint32_t parent;
  uint32_t ordinal; /* among its parent's children, from 1 */
  uint32_t site;
  uint32_t ended;
};

/* A thread that was alive when the run failed. */
struct muzz_survivor {
  uint64_t object;
  uint32_t thread;
  uint32_t site;
  uint32_t op;
  uint32_t waiting;
  uint32_t timed;
  int32_t holder;       /* the thread that it waits for, or -1 */
  uint32_t holder_site; /* where that thread took the lock */
  uint32_t unused;
  struct muzz_stack stack;
};

/* A lock that is held, and which of the run's takings of locks that was, from 1. */
struct muzz_held_lock {
  uint64_t lock, taking;
  uint32_t thread, unused;
};

enum muzz_misuse {
  MUZZ_MISUSE_UNLOCK_UNLOCKED,
  MUZZ_MISUSE_UNLOCK_FOREIGN,
  MUZZ_MISUSE_DESTROY_LOCKED,
  MUZZ_MISUSE_DESTROY_AWAITED,
  MUZZ_MISUSE_USE_DESTROYED,
  MUZZ_MISUSE_WAIT_UNLOCKED,
  MUZZ_MISUSE_WAIT_TWO_MUTEXES,
  MUZZ_MISUSE_JOIN_INVALID,
  MUZZ_MISUSE_DETACH_INVALID,
};

/* Which check of -fsanitize=undefined has failed. */
enum muzz_undefined {
  MUZZ_UNDEFINED_OVERFLOW,
  MUZZ_UNDEFINED_DIVISION,
  MUZZ_UNDEFINED_SHIFT,
  MUZZ_UNDEFINED_INDEX,
  MUZZ_UNDEFINED_ARRAY_LENGTH,
  MUZZ_UNDEFINED_FLOAT_CAST,
  MUZZ_UNDEFINED_CONVERSION,
  MUZZ_UNDEFINED_VALUE,
  MUZZ_UNDEFINED_BUILTIN,
  MUZZ_UNDEFINED_NULL_POINTER,
  MUZZ_UNDEFINED_NULL_ARGUMENT,
  MUZZ_UNDEFINED_NULL_RESULT,
  MUZZ_UNDEFINED_POINTER_ARITHMETIC,
  MUZZ_UNDEFINED_ALIGNMENT,
  MUZZ_UNDEFINED_OBJECT_SIZE,
  MUZZ_UNDEFINED_FUNCTION_TYPE,
  MUZZ_UNDEFINED_DYNAMIC_TYPE,
  MUZZ_UNDEFINED_UNREACHABLE,
  MUZZ_UNDEFINED_NO_RETURN,
};

/* Something wrong that does not end the run. */
struct muzz_fault {
  uint64_t object;
  uint32_t kind;   /* a muzz_pair_kind, from MUZZ_PAIR_MISUSE on */
  uint32_t detail; /* the muzz_misuse, the muzz_undefined, or the size of a lost block */
  uint32_t thread; /* the culprit, or the leaked thread */
  uint32_t site;
  uint32_t step;
  uint32_t unused;
  struct muzz_stack stack;
};

/* The moment at which a run printed `file:line`, or exited. */
struct muzz_citation {
  uint32_t line;
  uint32_t thread;
  uint64_t step;
  struct muzz_stack stack;
};

struct muzz_block_event {
  uint32_t thread;
  uint32_t unused;
  struct muzz_stack stack; /* empty if it is not known, or has not happened */
};

/* What the fast variant knows of a MEMORY outcome, beside the address and `control.message`. */
struct muzz_memory_error {
  uint64_t size;   /* of the access, or 0 for a bad free */
  uint64_t object; /* the block or variable that it missed, or 0 */
  uint64_t object_size;
  uint64_t function; /* whose local variable that is, or 0 */
  uint8_t writes;
  uint8_t on_heap;
  uint8_t early;                     /* the block is older than the run */
  struct muzz_block_event allocated; /* these two only for `setup.watched_block` */
  struct muzz_block_event freed;
  struct muzz_block_event in_startup; /* the error itself, if start-up made it */
};

/* Two accesses that the clocks do not order. */
struct muzz_suspect {
  uint32_t first, second;  /* their sites */
  uint32_t step;           /* at which the first was made; all ones unless its site was a point */
  uint32_t rival;          /* the thread that made the second */
  struct muzz_stack stack; /* of the second, if it is in a primitive, with MUZZ_RUN_CALLERS */
};

struct muzz_racing_access {
  uint64_t address, size;
  uint32_t thread, site;
  uint16_t writes, is_atomic, frees;
  struct muzz_stack stack;
};

/* Two atomic operations of which one read what the other stored, without ordering the threads. */
struct muzz_weak_link {
  uint32_t store_site, load_site;
  uint32_t store_is_weak, load_is_weak;
};

/* The heap block or global variable that holds an address. Its size is 0 if there is none. */
struct muzz_place {
  uint64_t start, size;
  uint64_t site;                     /* that allocated the block */
  struct muzz_block_event allocated; /* only for `setup.watched_block` */
};

/* A race that the run has witnessed. With no link, `second` was about to be made during `first`. */
struct muzz_race {
  struct muzz_weak_link link;
  struct muzz_racing_access first, second;
  struct muzz_place place;
  uint64_t step;
};

/* The first time that a thread took a lock in one place while it held the same other locks. */
struct muzz_acquisition {
  uint64_t lock; /* differs between the locks that have had one address */
  uint64_t object;
  uint32_t thread, step, site, op;
  uint32_t held_count;
  uint32_t held[MUZZ_MAX_HELD]; /* indices of acquisitions, the latest first */
  struct muzz_stack stack;
};

/* An atomic store. One from before the history, or that was not atomic, has all ones for a step. */
struct muzz_stored {
  uint64_t value;
  uint32_t step, thread, site;
};

/* An atomic operation that read or followed `seen`, though `missed` had replaced that. */
struct muzz_reordering {
  uint64_t address;
  uint32_t step, thread, site;
  uint32_t flags; /* its muzz_atomic_flags */
  struct muzz_stored seen, missed;
};

struct muzz_record {
  uint32_t citation_count;
  uint32_t step_stack_count;
  uint32_t decision_count;
  uint32_t step_count;
  uint32_t birth_count;
  uint32_t survivor_count;
  uint32_t fault_count;
  uint32_t suspect_count;
  uint32_t race_count;
  uint32_t acquisition_count;
  uint32_t reordering_count;
  uint32_t overflowed;     /* there were more decisions than fit */
  uint32_t failing_thread; /* the one that was running at the end */
  uint32_t injection_count;
  uint32_t held_lock_count;
  uint32_t taking_stack_count;
  uint64_t takings; /* of locks, so far */
  uint64_t address; /* of a bad access */
  int64_t stall;    /* virtual nanoseconds that passed while some thread could have run */
  struct muzz_memory_error memory_error;
  struct muzz_fault faults[MUZZ_MAX_FAULTS];
  struct muzz_suspect suspects[MUZZ_MAX_SUSPECTS];
  struct muzz_race races[MUZZ_MAX_RACES];
  struct muzz_acquisition acquisitions[MUZZ_MAX_ACQUISITIONS];
  struct muzz_reordering reorderings[MUZZ_MAX_REORDERINGS];
  struct muzz_citation citations[MUZZ_MAX_CITATIONS];
  struct muzz_citation exit;                               /* of a run that may be a failed test */
  struct muzz_block_event injections[MUZZ_MAX_INJECTIONS]; /* the first, in a traced run */
  struct muzz_step_stack step_stacks[MUZZ_MAX_STEP_STACKS];
  struct muzz_held_lock held_locks[MUZZ_MAX_HELD_LOCKS];
  struct muzz_step_stack taking_stacks[MUZZ_MAX_HELD_LOCKS]; /* `step` is the taking's number */
  struct muzz_survivor survivors[MUZZ_MAX_LIVE_THREADS];
  uint8_t visited[MUZZ_MAX_SITES]; /* the guarded sites that served as scheduling points */
  struct muzz_birth births[MUZZ_MAX_THREADS];
  struct muzz_decision decisions[MUZZ_MAX_DECISIONS];
  struct muzz_step steps[MUZZ_MAX_STEPS];
};

/* What a comparison compares. Integers are logged little-endian. */
enum muzz_operands { MUZZ_OPERANDS_INTEGERS, MUZZ_OPERANDS_MEMORY, MUZZ_OPERANDS_STRINGS };

struct muzz_comparison {
  uint32_t id;
  uint8_t operands;
  uint8_t left_size;
  uint8_t right_size;
  uint8_t unused;
  uint8_t left[32];
  uint8_t right[32];
};

/* The runtime may abandon runs[next], and make it again with real files. */
enum muzz_repeat { MUZZ_REPEAT_NO, MUZZ_REPEAT_ASKED, MUZZ_REPEAT_BEGUN };

/* The thread that would take `step` is held until its access races, or until `last_step`. */
struct muzz_hold {
  uint32_t step, last_step;
  uint32_t rival; /* the thread to prefer meanwhile */
};

/* The atomic operation or fence at `site` gets these muzz_atomic_flags on top of its own. */
struct muzz_stronger {
  uint32_t site, flags;
};

struct muzz_control {
  uint32_t count;          /* runs in this batch */
  uint32_t next;           /* the first that has not finished */
  uint32_t halted;         /* the batch was cut short */
  uint32_t serving;        /* Python sets it, and it is cleared when the batch is done */
  uint32_t running;        /* runs[next] has begun */
  uint32_t stop_reason;    /* the outcome for which Python is ending the run, or 0 */
  int32_t worker;          /* its process id */
  int32_t thread;          /* the kernel thread that runs target code */
  uint32_t child_died;     /* the latest run's failure is a child's, and it ended the batch */
  uint32_t parent_outcome; /* then, how the run would have ended otherwise */
  int32_t parent_code;
  uint32_t levels_version;
  uint32_t pair_count;
  uint32_t chance_count;
  uint32_t edge_count;
  uint32_t comparison_count;
  uint32_t script_count;
  uint32_t follow_steps;
  uint32_t patience;  /* timeouts or yields in a row, with no progress, that count as stuck */
  uint32_t repeat;    /* a muzz_repeat */
  uint32_t repeats;   /* of the current run, so far */
  uint32_t woken;     /* MUZZ_RUN_WAKE: 1 more than the number of the thread that went on, or 0 */
  int64_t stall;      /* the most virtual time that may pass while a thread could run */
  uint64_t most_cost; /* of a run, or 0 */
  uint64_t detector_bytes; /* the most memory that the race detector has taken in this worker */
  uint64_t copied_bytes;   /* likewise, for second snapshots */
  struct muzz_hold hold;
  uint32_t memory_model;
  uint32_t stronger_count;
  char message[256]; /* a few words on a MEMORY, LIMIT or UNCONTROLLED outcome */
  /* The steps whose stacks a traced and recorded run is to keep, in order. */
  uint32_t stack_step_count;
  uint32_t stack_steps[MUZZ_MAX_STEP_STACKS];
  /* Likewise, the takings of locks whose stacks a recorded run is to keep. */
  uint64_t wanted_taking_count;
  uint64_t wanted_takings[MUZZ_MAX_HELD_LOCKS];
  struct muzz_stronger stronger[MUZZ_MAX_STRONGER];
};

/* What has taken an edge. */
enum muzz_reached {
  MUZZ_REACHED_RUN = 1,
  MUZZ_REACHED_THREADED = 2, /* a run that started a thread */
  MUZZ_REACHED_START_UP = 4, /* the code that comes before the snapshot, and so before every run */
};

/* What earlier runs have shown, so that the runtime can tell what is new. */
struct muzz_seen {
  uint8_t buckets[MUZZ_MAX_EDGES];      /* of the runs that ended well */
  uint8_t reached[MUZZ_MAX_EDGES];      /* muzz_reached flags, from runs that failed too */
  uint8_t roles[MUZZ_MAX_SITES];        /* what has been reported of each site */
  uint8_t settled[MUZZ_MAX_SITES];      /* Python says: a race between two such is no news */
  uint8_t in_primitive[MUZZ_MAX_SITES]; /* Python says: each caller of this has a race of its own */
  uint8_t interleavings[MUZZ_SEEN_SLOTS];
  uint8_t chances[MUZZ_SEEN_SLOTS];
  uint32_t pair_tags[MUZZ_SEEN_SLOTS];
  uint32_t pair_counts[MUZZ_SEEN_SLOTS]; /* of runs */
  uint32_t pair_runs[MUZZ_SEEN_SLOTS];   /* the latest to be counted */
  uint32_t run;                          /* how many there have been */
  uint32_t reached_count;
  uint32_t asked;       /* a bit for each kind of decision about the machine that has been made */
  uint32_t asked_early; /* likewise, before the snapshot */
  uint64_t early_cost;  /* then, about what it takes to get to the snapshot */
  uint32_t asked_in_opening;
};

struct muzz_shared {
  struct muzz_setup setup;
  struct muzz_control control;
  struct muzz_result startup; /* how start-up ended, if it did not get as far as a run */
  struct muzz_run runs[MUZZ_MAX_RUNS];
  struct muzz_result results[MUZZ_MAX_RUNS];
  struct muzz_pair pairs[MUZZ_MAX_PAIRS];
  struct muzz_chance chances[MUZZ_MAX_CHANCES];
  struct muzz_seen seen;
  uint8_t levels[MUZZ_MAX_SITES];
  /* SURW, at a plan's `focus`: n, then n sites, then m, then m threads' counts of steps at them */
  uint32_t weights[MUZZ_MAX_WEIGHTS];
  uint32_t edges[MUZZ_MAX_EDGES];
  struct muzz_comparison comparisons[MUZZ_MAX_COMPARISONS];
  struct muzz_decision script[MUZZ_MAX_DECISIONS];
  struct muzz_decision kept_scripts[MUZZ_MAX_DECISIONS];
  struct muzz_record record;
  uint64_t exploration[MUZZ_EXPLORATION_WORDS];
  uint8_t inputs[MUZZ_INPUT_BYTES];
};
