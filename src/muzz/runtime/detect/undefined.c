/* The handlers of the checks that the user built in with -fsanitize=undefined or its parts.
 *
 * The run goes on after a failed check, as the program would without the check. */
#include "core.h"

#include <signal.h>

/* The sanitizers' runtimes have handlers of their own. */
#ifndef MUZZ_SANITIZED

/* `data` describes one check in the program's code, and so tells it from the others. */
static void fail(enum muzz_undefined kind, const void *data) {
  if (!muzz_starting) muzz_record_fault(MUZZ_PAIR_UNDEFINED, kind, muzz_current, data);
}

#define HANDLER(name, kind)                                                                        \
  void __ubsan_handle_##name(const void *data) { fail(MUZZ_UNDEFINED_##kind, data); }
HANDLER(add_overflow, OVERFLOW)
HANDLER(sub_overflow, OVERFLOW)
HANDLER(mul_overflow, OVERFLOW)
HANDLER(negate_overflow, OVERFLOW)
HANDLER(divrem_overflow, DIVISION)
HANDLER(shift_out_of_bounds, SHIFT)
HANDLER(out_of_bounds, INDEX)
HANDLER(vla_bound_not_positive, ARRAY_LENGTH)
HANDLER(float_cast_overflow, FLOAT_CAST)
HANDLER(implicit_conversion, CONVERSION)
HANDLER(load_invalid_value, VALUE)
HANDLER(invalid_builtin, BUILTIN)
HANDLER(nonnull_arg, NULL_ARGUMENT)
HANDLER(nullability_arg, NULL_ARGUMENT)
HANDLER(nonnull_return_v1, NULL_RESULT)
HANDLER(nullability_return_v1, NULL_RESULT)
HANDLER(pointer_overflow, POINTER_ARITHMETIC)
HANDLER(alignment_assumption, ALIGNMENT)
HANDLER(function_type_mismatch, FUNCTION_TYPE)
HANDLER(function_type_mismatch_v1, FUNCTION_TYPE)

/* No code follows these two. */
#define LAST_HANDLER(name, kind)                                                                   \
  void __ubsan_handle_##name(const void *data) {                                                   \
    fail(MUZZ_UNDEFINED_##kind, data);                                                             \
    if (muzz_starting) muzz_crash(SIGILL, 0, 0, NULL);                                             \
    muzz_end_run(MUZZ_OUTCOME_REJECTED, 0, NULL);                                                  \
  }
LAST_HANDLER(builtin_unreachable, UNREACHABLE)
LAST_HANDLER(missing_return, NO_RETURN)

/* How clang describes a check that concerns a type. */
struct typed_check {
  const char *file;
  uint32_t line, column;
  const void *description;
  union {
    uint8_t log_alignment;
    const struct type *type;
  };
};

void __ubsan_handle_type_mismatch_v1(const struct typed_check *check, uintptr_t pointer) {
  bool aligned = !(pointer & ((1UL << check->log_alignment) - 1));
  fail(!pointer  ? MUZZ_UNDEFINED_NULL_POINTER
       : aligned ? MUZZ_UNDEFINED_OBJECT_SIZE
                 : MUZZ_UNDEFINED_ALIGNMENT,
       check);
}

/* ---- Whether an object is of the class that it is used as ---- */

/* A std::type_info of a class, as the Itanium C++ ABI lays it out. */
struct type {
  const void *const *virtual_table;
  const char *name;
  union {
    const struct type *only_base;
    struct {
      uint32_t flags, base_count;
    };
  };
  struct {
    const struct type *type;
    long offset_and_flags;
  } bases[];
};

extern const void *const one_base[] __asm__("_ZTVN10__cxxabiv120__si_class_type_infoE")
    __attribute__((weak));
extern const void *const several_bases[] __asm__("_ZTVN10__cxxabiv121__vmi_class_type_infoE")
    __attribute__((weak));

/* Hashes of the pairs of a virtual table and a class that have passed. Checks look here first. */
uintptr_t __ubsan_vptr_type_cache[128];

/* By name, since each library may have a type_info of its own for one class. */
static bool derives_from(const struct type *type, const struct type *wanted) {
  const char *one = type->name, *other = wanted->name;
  while (*one && *one == *other) one++, other++;
  if (*one == *other) return true;
  /* An object points two words into its virtual table. */
  if (type->virtual_table - 2 == one_base) return derives_from(type->only_base, wanted);
  for (uint32_t i = 0; type->virtual_table - 2 == several_bases && i < type->base_count; i++)
    if (derives_from(type->bases[i].type, wanted)) return true;
  return false;
}

void __ubsan_handle_dynamic_type_cache_miss(const struct typed_check *check,
                                            const struct type *const *const *object,
                                            uintptr_t hash) {
  /* The word before that is the class, or null where a library was built without such types. */
  const struct type *type = *object ? (*object)[-1] : NULL;
  if (*object && (!type || derives_from(type, check->type)))
    __ubsan_vptr_type_cache[hash % MUZZ_COUNT(__ubsan_vptr_type_cache)] = hash;
  else
    fail(MUZZ_UNDEFINED_DYNAMIC_TYPE, check);
}
#endif
