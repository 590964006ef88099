/* A `dlopen` that opens the stubs of the plugins that were merged: see plugins.py. The build
 * defines PLUGINS. */
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#ifndef PLUGINS /* for tools that read this file by itself */
#define PLUGINS {"/", ""}
#endif

static const struct {
  const char *path, *stub;
} plugins[] = {PLUGINS};
enum { COUNT = sizeof plugins / sizeof plugins[0] };

/* A plugin that is opened again has to begin with fresh variables, so then its own file is used. */
char __muzz_plugin_closed[COUNT];

static __attribute__((noinline)) const char *stub_for(const char *name) {
  char path[PATH_MAX];
  int is_bare = name && !strchr(name, '/');
  if (!name || (!is_bare && !realpath(name, path))) return NULL;
  for (int i = 0; i < COUNT; i++) {
    const char *own = is_bare ? strrchr(plugins[i].path, '/') + 1 : plugins[i].path;
    if (!strcmp(own, is_bare ? name : path) && !__muzz_plugin_closed[i]) return plugins[i].stub;
  }
  return NULL;
}

void *dlopen(const char *name, int flags) {
  static __typeof__(dlopen) *real;
  if (!real) real = (__typeof__(dlopen) *)dlsym(RTLD_NEXT, "dlopen");
  const char *stub = stub_for(name);
  void *handle = stub ? real(stub, flags) : NULL;
  if (handle) return handle;
  /* The loader looks for a library in the folders of its caller, which must not be us. */
  __attribute__((musttail)) return real(name, flags);
}
