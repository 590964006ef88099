/* Spares libc's system calls the trap, which takes ten times as long as most of our handlers.
 *
 * On fibers, the instruction before each `syscall` in this process's copy of libc becomes a jump to
 * a stub. That runs the instruction, and calls the handler or else goes back to be trapped. A call
 * that follows any other instruction than those listed here is simply trapped. */
#include "os/layer.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

enum { JUMP_BYTES = 5, STUB_BYTES = 32, STUBS_BYTES = 32 << 10 };

/* The instructions that we move. Each has room for a jump, and does not depend on its address. */
static const struct form {
  uint8_t size;
  const char *bytes, *mask;
} forms[] = {
    {5, "\xb8\0\0\0\0", "\xff\0\xfe\xff\xff"},                   /* mov $NUMBER, %eax */
    {5, "\xbf\x9c\xff\xff\xff", "\xff\xff\xff\xff\xff"},         /* mov $AT_FDCWD, %edi */
    {6, "\x8b\x7c\x24\x08\x31\xc0", "\xff\xff\xff\xff\xff\xff"}, /* in read, up to glibc 2.40 */
    {5, "\x4c\x8b\x4c\x24\x08", "\xff\xff\xff\xff\xff"},         /* in syscall() */
    {5, "\x48\x8b\x44\x24\x10", "\xff\xff\xff\xff\xff"},         /* at cancellation points, */
    {5, "\x4c\x89\x5c\x24\x08", "\xff\xff\xff\xff\xff"},         /* from glibc 2.41 */
};

struct __attribute__((packed)) stub_end {
  uint8_t load_rcx[3];
  int32_t to_syscall;
  uint8_t load_r11[2];
  uint64_t entry;
  uint8_t jump_to_r11[3];
};

__attribute__((used)) long os_diverted(long number, const long *a) {
  return os_emulate_with_room(&(struct call){number, {a[0], a[1], a[2], a[3], a[4], a[5]}, NULL});
}

/* Takes the address of the `syscall` in rcx. Like that instruction it changes only rax, rcx and
 * r11, and leaves the red zone alone. */
__attribute__((visibility("hidden"))) void os_divert(void);
#define EACH_VECTOR(text) ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" text "\n.endr\n"
#define TEXT_OF(value) #value
#define TEXT(macro) TEXT_OF(macro)
/* clang-format off */
__asm__(".pushsection .text\n"
        ".globl os_divert; .hidden os_divert; .type os_divert, @function\n"
        "os_divert:\n"
        "  .cfi_startproc; .cfi_def_cfa rsp, 0; .cfi_register rip, rcx\n"
        "  cmpb $0, os_selector(%rip); je 1f\n"
        "  cmp $" TEXT(OS_KNOWN_CALLS) ", %rax; jae 1f\n"
        "  lea os_needs_no_trap(%rip), %r11; cmpb $0, (%r11, %rax); je 1f\n"
        "  add $2, %rcx; sub $128, %rsp; .cfi_def_cfa_offset 128\n"
        "  push %rcx; push %rbp; mov %rsp, %rbp\n"
        "  .cfi_def_cfa rbp, 144; .cfi_offset rip, -136; .cfi_offset rbp, -144\n"
        "  push %r9; push %r8; push %r10; push %rdx; push %rsi; push %rdi\n"
        "  mov %rax, %rdi; mov %rsp, %rsi; sub $256, %rsp; and $-16, %rsp\n"
        EACH_VECTOR("movaps %xmm\\n, 16 * \\n(%rsp)")
        "  call os_diverted\n"
        EACH_VECTOR("movaps 16 * \\n(%rsp), %xmm\\n")
        "  lea -48(%rbp), %rsp; pop %rdi; pop %rsi; pop %rdx; pop %r10; pop %r8; pop %r9\n"
        "  pop %rbp; pop %rcx; add $128, %rsp\n"
        "  .cfi_def_cfa rsp, 0; .cfi_register rip, rcx; .cfi_restore rbp\n"
        "1:jmp *%rcx\n"
        "  .cfi_endproc; .size os_divert, . - os_divert\n"
        ".popsection\n");
/* clang-format on */

static size_t movable_before(const uint8_t *call) {
  for (const struct form *form = forms; form < forms + MUZZ_COUNT(forms); form++) {
    const uint8_t *start = call - form->size;
    /* After a REX prefix the same bytes are part of another instruction. */
    bool matches = (start[-1] & 0xf1) != 0x41;
    for (int i = 0; i < form->size; i++)
      matches &= (start[i] & (uint8_t)form->mask[i]) == (uint8_t)form->bytes[i];
    if (matches) return form->size;
  }
  return 0;
}

static void divert(uint8_t *call, size_t moved, uint8_t *stub) {
  uint8_t *start = call - moved;
  muzz_copy(stub, start, moved);
  struct stub_end *end = (struct stub_end *)(stub + moved);
  *end = (struct stub_end){{0x48, 0x8d, 0x0d},
                           (int32_t)(call - end->load_r11),
                           {0x49, 0xbb},
                           (uintptr_t)os_divert,
                           {0x41, 0xff, 0xe3}};
  start[0] = 0xe9;
  muzz_copy(start + 1, &(int32_t){(int32_t)(stub - (start + JUMP_BYTES))}, sizeof(int32_t));
}

static void divert_all(uint8_t *code, size_t size, uint8_t *stubs) {
  enum { BOTH = PROT_READ | PROT_WRITE | PROT_EXEC };
  if ((uintptr_t)(code - stubs + (1L << 30)) > 1UL << 31 ||
      muzz_syscall(SYS_mprotect, stubs, STUBS_BYTES, BOTH) ||
      muzz_syscall(SYS_mprotect, code, size, BOTH))
    return;
  uint8_t *stub = stubs;
  for (uint8_t *call = code + STUB_BYTES;
       stub < stubs + STUBS_BYTES && (call = memmem(call, code + size - call, "\x0f\x05", 2));
       call++) {
    size_t moved = movable_before(call);
    if (!moved) continue;
    divert(call, moved, stub);
    stub += STUB_BYTES;
  }
  muzz_syscall(SYS_mprotect, code, size, PROT_READ | PROT_EXEC);
  muzz_syscall(SYS_mprotect, stubs, STUBS_BYTES, PROT_READ | PROT_EXEC);
}

static int visit_library(struct dl_phdr_info *library, size_t size, void *stubs) {
  (void)size;
  for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum;
       part++) {
    uintptr_t start = library->dlpi_addr + part->p_vaddr;
    if (part->p_type != PT_LOAD || (uintptr_t)gnu_get_libc_version - start >= part->p_memsz)
      continue;
    divert_all((uint8_t *)start, part->p_memsz, stubs);
    return true;
  }
  return false;
}

void os_patch_libc(void) {
  /* Reserved in any case, so that later mappings have the same addresses on real threads. */
  long stubs = muzz_syscall(SYS_mmap, 0, STUBS_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  if (muzz_shared->setup.threading == MUZZ_THREADING_FIBERS && !OS_FAILED(stubs))
    dl_iterate_phdr(visit_library, (void *)stubs);
}
