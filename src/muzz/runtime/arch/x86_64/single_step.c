/* Follows a thread one instruction at a time, through the context of a signal handler. */
#include "base.h"

enum { TRAP_FLAG = 1 << 8 };

void muzz_single_step(ucontext_t *context, bool on) {
  greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];
  *flags = on ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

uintptr_t muzz_breakpoint_at(const ucontext_t *context) { return MUZZ_PC(context) - 1; }

uint64_t muzz_hash_registers(const ucontext_t *context) {
  uint64_t hash = 0;
  for (int i = 0; i <= REG_RIP; i++) hash = muzz_mix(hash, context->uc_mcontext.gregs[i]);
  const struct _libc_fpstate *vectors = context->uc_mcontext.fpregs;
  for (size_t i = 0; i < MUZZ_COUNT(vectors->_xmm); i++)
    for (size_t j = 0; j < MUZZ_COUNT(vectors->_xmm[i].element); j++)
      hash = muzz_mix(hash, vectors->_xmm[i].element[j]);
  return hash;
}

enum muzz_instruction muzz_instruction_at(uintptr_t pc) {
  const uint8_t *code = (uint8_t *)pc;
  if (code[0] == 0x0f && code[1] == 0x05) return MUZZ_SYSTEM_CALL;
  return code[0] == 0xf3 && code[1] == 0x90 ? MUZZ_PAUSE : MUZZ_OTHER_INSTRUCTION;
}

uintptr_t muzz_follow_stub(uintptr_t stub) {
  const uint8_t *code = (uint8_t *)stub;
  code += code[0] == 0xf3 ? 4 : 0; /* endbr64 */
  code += code[0] == 0xf2;         /* bnd */
  if (code[0] != 0xff || code[1] != 0x25) return stub;
  int32_t distance;
  __builtin_memcpy(&distance, code + 2, sizeof distance);
  return *(const uintptr_t *)(code + 6 + distance);
}
