/* Instructions whose results differ between runs or processors: cpuid, rdtsc and rdrand. The
 * instrumentation sends them here. */
#include "core.h"

#include <cpuid.h>
#include <sys/mman.h>
#include <sys/platform/x86.h>
#include <sys/random.h>

/* What the stubs below call must leave the vector registers alone. */
#define FROM_STUB __attribute__((used, visibility("hidden"), target("general-regs-only")))

/* Programs ask for a few dozen cpuid leaves at most. The counter runs at a plausible 2 GHz. */
enum { ANSWERS = 256, LAST_SUBLEAF = 63, TICKS_PER_NANOSECOND = 2 };

struct registers {
  uint64_t a, b, c, d;
};

/* In a virtual machine cpuid takes 20 microseconds, and each run is a program's first use of it.
 * The answers are in shared memory, so that they outlive a worker. */
static struct answer {
  uint32_t known, leaf, subleaf;
  uint32_t a, b, c, d;
} *answers;

/* Not a constructor: the optimiser would evaluate that as if nothing had run before it. */
void muzz_prepare_processor(void) {
  answers =
      (struct answer *)muzz_syscall(SYS_mmap, 0, ANSWERS * sizeof *answers, PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

bool muzz_has_wide_vectors(void) { return CPU_FEATURE_ACTIVE(AVX2); }

/* Hides which core answered, and sends libraries to the kernel for their random numbers. */
static void disguise(struct answer *answer) {
  switch (answer->leaf) {
  case 1:
    answer->b &= 0x00ffffff;
    answer->c &= ~bit_RDRND;
    break;
  case 7:
    if (answer->subleaf == 0) answer->b &= ~bit_RDSEED;
    break;
  case 0xb:
  case 0x1f:
  case 0x80000026:
    answer->d = 0;
    break;
  case 0x8000001e:
    answer->a = answer->c = 0;
    answer->b &= 0xff00;
    break;
  default:
    break;
  }
}

FROM_STUB void muzz_answer_cpuid(struct registers *registers) {
  uint32_t leaf = registers->a;
  /* These leaves ignore ecx, so callers leave anything in it. */
  uint32_t subleaf = leaf < 4 || leaf - 0x80000000 <= 8 ? 0 : registers->c;
  if (subleaf > LAST_SUBLEAF) subleaf = LAST_SUBLEAF;
  struct answer own = {0}, *answer = &own;
  for (int i = 0; muzz_scheduling && i < ANSWERS && answer == &own; i++)
    if (!answers[i].known || (answers[i].leaf == leaf && answers[i].subleaf == subleaf))
      answer = &answers[i];
  if (!answer->known) {
    answer->leaf = leaf, answer->subleaf = subleaf;
    __cpuid_count(leaf, subleaf, answer->a, answer->b, answer->c, answer->d);
    if (muzz_scheduling) disguise(answer);
    answer->known = true;
  }
  registers->a = answer->a, registers->b = answer->b;
  registers->c = answer->c, registers->d = answer->d;
}

struct muzz_reading __muzz_ticks(void) {
  return (struct muzz_reading){muzz_scheduling ? (uint64_t)muzz_read_clock() * TICKS_PER_NANOSECOND
                                               : __builtin_ia32_rdtsc(),
                               0};
}

FROM_STUB void muzz_answer_rdtsc(struct registers *registers) {
  uint64_t ticks = __muzz_ticks().value;
  registers->a = (uint32_t)ticks;
  registers->d = ticks >> 32;
}

FROM_STUB void muzz_answer_rdtscp(struct registers *registers) {
  muzz_answer_rdtsc(registers);
  registers->c = 0;
}

struct muzz_reading __muzz_random(void) {
  uint64_t value = 0;
  bool valid = getrandom(&value, sizeof value, 0) == sizeof value;
  return (struct muzz_reading){value, valid};
}

/* libstdc++'s std::random_device would use rdseed, in code that is not instrumented. */
__attribute__((weak)) uint32_t draw(void *device) __asm__("_ZNSt13random_device9_M_getvalEv");
uint32_t draw(void *device) {
  (void)device;
  return __muzz_random().value;
}

/* Called in place of an instruction within inline assembly, so it changes only what that would. */
#define STUB(instruction)                                                                          \
  __asm__(".text\n.globl __muzz_" #instruction "\n__muzz_" #instruction ":\n"                      \
          "push %rbp; mov %rsp, %rbp; pushfq\n"                                                    \
          "push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11\n"                       \
          "push %rdx; push %rcx; push %rbx; push %rax\n"                                           \
          "mov %rsp, %rdi; and $-16, %rsp; call muzz_answer_" #instruction "\n"                    \
          "lea -88(%rbp), %rsp\n"                                                                  \
          "pop %rax; pop %rbx; pop %rcx; pop %rdx\n"                                               \
          "pop %r11; pop %r10; pop %r9; pop %r8; pop %rdi; pop %rsi\n"                             \
          "popfq; pop %rbp; ret\n")
STUB(cpuid);
STUB(rdtsc);
STUB(rdtscp);
