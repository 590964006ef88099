# What `muzz replay --gdb` loads into gdb.

# The runtime takes every system call of the program as a SIGSYS.
handle SIGSYS nostop noprint pass
set pagination off
set print thread-events off
set print inferior-events off
set breakpoint pending on
unset environment LINES
unset environment COLUMNS

python
import re

FOLDED = re.compile(r"^/usr/(include|lib|lib64)/|/include/c\+\+/|compiler-rt/|muzz/runtime/")
SYSTEM = re.compile(r"/(ld-linux|libc\.|libstdc\+\+|libc\+\+|libgcc_s|libomp)")


class Switch(gdb.Breakpoint):
    def stop(self):
        return switches.value


class Switches(gdb.Parameter):
    """Whether to stop each time that another thread takes over."""

    set_doc = "Set whether to stop at each switch between threads."
    show_doc = "Show whether to stop at each switch between threads."


def is_own(frame):
    source = frame.find_sal().symtab
    library = gdb.solib_name(frame.pc()) or ""
    return source and not FOLDED.search(source.fullname()) and not SYSTEM.search(library)


def show_own_frame(event):
    """Names the threads as findings do, and goes up to the user's own code."""
    threads = {thread.num - 1: thread for thread in gdb.selected_inferior().threads()}
    for number, thread in threads.items():
        thread.name = f"T{number}" if number else "main"
    hit = getattr(event, "breakpoints", [])
    if switch in hit:
        print(f"muzz: switched to {gdb.selected_thread().name}")
    elif failure in hit or isinstance(event, gdb.SignalEvent):
        threads.get(int(gdb.convenience_variable("muzz_thread")), gdb.selected_thread()).switch()
        print(f"muzz: stopped at the failure, in {gdb.selected_thread().name}")
    else:
        return
    frame = gdb.newest_frame()
    while frame and not is_own(frame):
        frame = frame.older()
    if frame:
        frame.select()
        gdb.execute("frame")


switches = Switches("muzz-switches", gdb.COMMAND_RUNNING, gdb.PARAM_BOOLEAN)
switch = Switch("muzz_on_switch", internal=True)
failure = gdb.Breakpoint(gdb.convenience_variable("muzz_failure").string(), internal=True)
failure.ignore_count = int(gdb.convenience_variable("muzz_skipped"))
switch.silent = failure.silent = True
gdb.events.stop.connect(show_own_frame)
end
