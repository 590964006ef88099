/* System calls that fail under --inject. */
#pragma once
#include "layer.h"

/* Has `handle` make the call, or only a part of it, or returns an error in its place. */
__attribute__((visibility("hidden"))) long os_handle_fallibly(struct call *call,
                                                              long (*handle)(struct call *));
