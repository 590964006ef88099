import os

import pytest

from muzz.errors import MuzzError
from muzz.search.inputs.seeds import load_seeds


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def skipped(seeds):
    return {path.name: reason for reason, paths in seeds.skipped.items() for path in paths}


def test_an_untidy_folder_loads_and_what_is_skipped_is_said(tmp_path):
    top = tmp_path / "in"
    odd = os.fsdecode(b"-odd \xff\n*name")
    write(top, {"a": b"one", "deep/er/b": b"second", "twin": b"one", "empty": b"", odd: b"odd!"})
    write(top, {".git/HEAD": b"ref", "out/x": b"ours", ".dotted": b"dot.."})
    write(tmp_path, {"elsewhere/c": b"through a link"})
    (top / "link").symlink_to(tmp_path / "elsewhere")
    (top / "deep" / "loop").symlink_to(top)
    (top / "broken").symlink_to("nowhere")
    (top / "knot").symlink_to("knot")
    (top / "endless").symlink_to("/dev/zero")
    os.mkfifo(top / "pipe")
    with (top / "huge").open("wb") as file:
        file.truncate(1 << 34)

    seeds = load_seeds(top, out=top / "out")

    assert seeds.inputs == [b"", b"one", b"odd!", b"dot..", b"second", b"through a link"]
    names = {"twin", ".git", "out", "loop", "broken", "knot", "endless", "pipe", "huge"}
    assert set(skipped(seeds)) == names
    assert "16,777,216 bytes" in skipped(seeds)["huge"]
    assert all(name in "".join(seeds.notices()) for name in names)


def test_a_file_that_cannot_be_read_is_skipped(tmp_path):
    write(tmp_path, {"fine": b"fine"})
    # Unlike a file's mode, this stops root too: the kernel offers no way to read it.
    (tmp_path / "unreadable").symlink_to("/proc/self/clear_refs")
    seeds = load_seeds(tmp_path)
    assert seeds.inputs == [b"fine"]
    assert list(skipped(seeds)) == ["unreadable"]


@pytest.mark.parametrize("instance", ["default", "main"])
@pytest.mark.parametrize("below", ["", "{}", "{}/queue"])
def test_of_a_campaign_only_the_queue_counts(tmp_path, instance, below):
    files = {
        "queue/id:000000": b"queued",
        "queue/.state/auto_extras/auto_0": b"token",
        "crashes/README.txt": b"text",
        "fuzzer_stats": b"stats",
    }
    write(tmp_path / instance, files)
    assert load_seeds(tmp_path / below.format(instance)).inputs == [b"queued"]


def test_a_folder_that_is_only_called_queue_is_ordinary(tmp_path):
    write(tmp_path, {"queue/a": b"a", "stack/b": b"b"})
    assert load_seeds(tmp_path).inputs == [b"a", b"b"]


def test_many_skipped_files_make_one_short_line(tmp_path):
    write(tmp_path, {str(number): b"too long" for number in range(50)})
    (notice,) = load_seeds(tmp_path, 4).notices()
    assert notice.endswith("and 47 more: larger than 4 bytes.")


def test_one_file_will_do_but_a_missing_folder_will_not(tmp_path):
    write(tmp_path, {"only": b"x"})
    assert load_seeds(tmp_path / "only").inputs == [b"x"]
    with pytest.raises(MuzzError, match="leave -i out"):
        load_seeds(tmp_path / "absent")
