// A library that is built with plain clang, so that muzz sees none of its atomics.
#pragma once
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
void library_lock(void);
void library_unlock(void);
void library_call_locked(void (*callback)(void));
void library_fill(char *to, size_t size);
#ifdef __cplusplus
}
#endif
