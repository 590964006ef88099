"""Which sites a program gets, and what is known of them."""

import pytest
from support import build_text, run

from muzz.build.program import prepare

THREADS = """
#include <pthread.h>
void *work(void *);
void twice(void *argument) {
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, argument);
  for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}
"""
KINDS = """#include <stdlib.h>
#include <string.h>
struct pool { int size; struct { long *head; int slots[4]; } inner; } pool;
struct job { int id, state; char text[32]; };
int counter; volatile int flag; _Thread_local int mine; const int table[] = {1, 2, 3};
void touch(struct job *job, int index) {
  int local = table[index] + mine++;
  counter = local;
  flag = 1;
  pool.inner.slots[index] = 2;
  job->state = 3;
  __atomic_fetch_add(&pool.size, 1, __ATOMIC_RELAXED);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  __builtin_ia32_pause();
  __asm__ volatile("lock; incl %0" : "+m"(counter));
  __asm__ volatile("rep; nop");
  memset(pool.inner.head, 1, index);
  free(job);
}
void *work(void *job) { touch(job, rand()); return 0; }
void twice(void *);
int main(void) { twice(malloc(sizeof(struct job))); }
"""
CXX = """#include <atomic>
#include <mutex>
#include <thread>
namespace app {
std::mutex lock;
std::atomic<int> hits;
struct Worker {
  static void step() {
    lock.lock();
    hits.fetch_add(1);
    lock.unlock();
    std::lock_guard<std::mutex> guard(lock);
    hits.store(2);
  }
};
}
int main() { std::thread other(app::Worker::step); app::Worker::step(); other.join(); }
"""


def sites_of(text, function, *flags, name="program.c"):
    sites = prepare(build_text(text, *flags, name=name)).sites
    return [site for site in sites if site.function == function]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_kinds_lines_and_names(level):
    sites = sites_of(KINDS + THREADS, "touch", level, "-fno-inline", "-g0", "-s")
    found = [(site.line, site.kind, site.name) for site in sites]
    assert found[:9] == [
        (8, "write", "counter"),
        (9, "write", "flag"),
        (10, "write", "pool.inner.slots[]"),
        (11, "write", "job.state"),
        (12, "atomic", "pool.size"),
        (13, "fence", ""),
        (15, "pause", ""),
        (16, "atomic", "counter"),
        (17, "pause", ""),
    ]
    assert [each[:2] for each in found[-2:]] == [(18, "write"), (19, "free")]
    assert [site.line for site in sites if site.volatile] == [9]
    assert all(site.file.startswith("/") and site.file.endswith("/program.c") for site in sites)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_standard_library_is_seen_from_the_users_line(level):
    sites = sites_of(CXX, "app::Worker::step", level, name="program.cpp")
    assert {(site.line, site.name) for site in sites} >= {
        (9, "pthread_mutex_lock"),
        (10, "hits"),
        (11, "pthread_mutex_unlock"),
        (12, "pthread_mutex_lock"),
        (13, "hits"),
    }


def test_keys_survive_moved_lines_new_functions_and_another_folder():
    before = prepare(build_text(KINDS + THREADS)).sites
    other = "void __unrelated(void) { counter++; __builtin_ia32_pause(); }"
    extra = f"\n\nextern int counter;\n{other}\n"
    after = prepare(build_text(extra + KINDS + THREADS, name="renamed.c")).sites
    assert len({site.key for site in after}) == len(after) > len(before)
    for site in list(before)[1:]:
        moved = after[after.find(site.key)]
        assert (moved.line, moved.kind, moved.name) == (site.line + 4, site.kind, site.name)
    assert after.find("0123456789abcdef") is None
    assert {after[site].kind for site in after.of_kind("pause", "fence")} == {"pause", "fence"}


def test_source_paths_are_real_whatever_the_build_maps_them_to(tmp_path):
    source = tmp_path / "odd name é.c"
    source.write_text("int rand(void);\nint main(void) { return rand(); }")
    run("muzz-cc", f"-ffile-prefix-map={tmp_path}=/elsewhere", source.name, cwd=tmp_path)
    assert prepare(tmp_path / "a.out").sites[1].file == str(source)


def test_compared_constants_make_a_dictionary():
    text = """
    #include <string.h>
    int rand(void);
    int main(int count, char **words) {
      if (!memcmp(words[1], "RIFF\\0\\1", 6) || !strcmp(words[1], "keyword")) return rand();
      switch (*(unsigned *)words[1]) {
        case 0xcafef00d: rand(); case 0x1234: rand(); case 7: rand();
      }
      return count == 3;
    }
    """
    constants = prepare(build_text(text)).constants
    assert sorted(constants) == [b"\x0d\xf0\xfe\xca", b"\x34\x12", b"RIFF\0\1", b"keyword"]


def test_only_code_that_can_be_reached_has_sites():
    text = """
    int rand(void);
    int dead(void) { return rand(); }
    int (*dead_table[])(void) = {dead};
    int named_in_assembly(void) { return rand(); }
    int main(void) { __asm__ volatile("call named_in_assembly" : : : "memory"); }
    """

    def functions(*flags):
        return {site.function for site in prepare(build_text(text, *flags)).sites} - {""}

    assert functions() == {"named_in_assembly"}
    assert functions("-rdynamic") == {"named_in_assembly", "dead"}
