/* See steps.c. */
#pragma once
#include "os/layer.h"

/* Takes the scheduling point before a call, if it needs one that its handler does not take. */
__attribute__((visibility("hidden"))) void os_step_before(const struct call *call);
