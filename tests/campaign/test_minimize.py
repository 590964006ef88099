"""`muzz minimize`."""

from support import build_text, fuzz, muzz

# Inputs of one length take the same edges. Only some make the two threads touch the same slot.
SLOTS = """
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
unsigned char data[8];
atomic_int slots[256];
void *work(void *unused) { slots[data[0]]++; return 0; }
int main(void) {
  long size = read(0, data, sizeof data);
  pthread_t thread;
  if (size == 3) __builtin_trap();
  if (size < 2) return 0;
  pthread_create(&thread, 0, work, 0);
  slots[data[1]]++;
  return pthread_join(thread, 0);
}
"""


def contents(folder):
    return sorted(file.read_bytes() for file in folder.iterdir())


def test_it_keeps_what_threads_share_and_what_fails(tmp_path, inputs):
    given = inputs(b"a", b"b", b"ab", b"ac", b"ad", b"xx", b"yy", b"zz", b"abc")
    muzz("minimize", "-i", given, "-o", tmp_path, "--", build_text(SLOTS))
    kept = contents(tmp_path)
    assert {b"a", b"xx", b"abc"} <= set(kept) <= {b"a", b"ab", b"xx", b"abc"}


def test_a_campaign_s_queue_shrinks_and_covers_as_much(clean, tmp_path, snapshot):
    whole = fuzz(clean, tmp_path / "out")
    before = snapshot(tmp_path / "out")
    muzz("minimize", "-i", tmp_path / "out", "-o", tmp_path / "few", "--", clean)
    assert snapshot(tmp_path / "out") == before
    assert 0 < len(contents(tmp_path / "few")) < whole["corpus"]
    again = fuzz(clean, tmp_path / "again", "-i", tmp_path / "few", runs=3000)
    assert again["edges"] >= whole["edges"]


def test_it_overwrites_nothing(clean, inputs, snapshot):
    given = inputs(b"a")
    before = snapshot(given)
    assert "not empty" in muzz("minimize", "-i", given, "-o", given, "--", clean, status=2).stderr
    assert snapshot(given) == before
