/* Keeps a run from changing or reaching anything outside it.
 *
 * A scheduled run is confined by this layer, which sees each of its system calls. That needs
 * nothing special of the kernel. Whatever we cannot see or have no rule for runs only `isolated`:
 * in the namespaces that executor/isolation sets up, where the kernel confines it. */
#pragma once
#include "layer.h"

#pragma GCC visibility push(hidden)

void os_start_confinement(void);
/* Returns only if the program is isolated. Otherwise it ends the run, and Python starts the program
 * again in namespaces. `name` is that of the system call which needs them. */
void os_need_isolation(const char *name);
long os_pass_isolated(struct call *call);
/* Makes a call that has no handler in child processes, unless it would reach outside the run. */
long os_pass_for_child(struct call *call);
/* Whether the kernel gives this run its private copies of files, so that our overlay need not. */
bool os_kernel_overlays(void);
/* The working folder is where each run begins. */
void os_remember_folder(void);
/* Undoes what isolated runs have changed, and returns whether there was anything. */
bool os_renew_isolation(void);
/* Bounds the processes and threads that a process can start unseen. */
void os_limit_tasks(unsigned tasks);

#pragma GCC visibility pop
