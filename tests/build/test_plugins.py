"""Plugins that the wrappers built are instrumented, and still behave as the loader makes them."""

from support import fuzz, kinds, muzz, run

HOST = r"""
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

int opened, closed;

static void *call(void *function) { return (void *)(long)((int (*)(void))function)(); }

int main(int argc, char **argv) {
  assert(!opened);
  void *one = dlopen(argv[1], RTLD_NOW), *two = dlopen("./two.so", RTLD_NOW);
  assert(one && two && opened == 2);
  assert(!strcmp(*(char **)dlsym(one, "name"), "one"));
  assert(!strcmp(*(char **)dlsym(two, "name"), "two"));
  assert(call(dlsym(two, "count")) == (void *)1 && call(dlsym(one, "count")) == (void *)1);
  dlclose(two);
  assert(closed == 1);
  assert(call(dlsym(dlopen("./two.so", RTLD_NOW), "count")) == (void *)1);
  pthread_t thread;
  pthread_create(&thread, 0, call, dlsym(one, "count"));
  call(dlsym(one, "count"));
  return pthread_join(thread, 0);
}
"""
PLUGIN = r"""
#include <atomic>
#include <string>

extern "C" int opened, closed;
static struct Life {
  std::string text = std::string(40, 'x');
  Life() { opened++; }
  ~Life() { closed++; }
} life;
static COUNTER calls;
const char *name = NAME;
extern "C" int count() { return ++calls; }
"""


def test_a_race_inside_a_plugin_is_found_and_its_fix_checked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "host.c").write_text(HOST)
    (tmp_path / "plugin.cpp").write_text(PLUGIN)

    def build_plugin(name, output, counter="int"):
        defines = f'-DNAME="{name}"', f"-DCOUNTER={counter}"
        run("muzz-c++", "-O1", "-shared", "-fPIC", *defines, "plugin.cpp", "-o", output)

    build_plugin("one", "elsewhere/one.so")
    build_plugin("two", "two.so")
    run("muzz-cc", "-O1", "-pthread", "-rdynamic", "host.c", "-o", "host")
    run("./host", "elsewhere/one.so")

    result = fuzz("./host", tmp_path / "out", arguments=["elsewhere/one.so"], runs=20, status=1)
    assert kinds(result) == ["race"]
    assert result["findings"][0]["file"].endswith("plugin.cpp")
    build_plugin("one", "elsewhere/one.so", "std::atomic<int>")
    muzz("replay", result["findings"][0]["path"], "--", "./host")
