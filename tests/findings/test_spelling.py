"""How lines of source spell variables and locks. The needle marks the compiler's column."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muzz.findings.symbols.numbering import Numbering, addressed
from muzz.findings.symbols.spelling import accessed, called, operand, with_field


@pytest.mark.parametrize(
    ("line", "needle", "writes", "variable"),
    [
        ("if (queue->items[i].size > 0)", "size", False, "queue->items[i].size"),
        ("stats.hits += n;", "+=", True, "stats.hits"),
        ("x = jobs[taken++];", "++", True, "taken"),
        ("x = jobs[taken];", "jobs", False, "jobs[taken]"),
        ("**slot = value;", "=", True, "**slot"),
        ("lock(&job->pool->mutex);", "pool", False, "job->pool"),
        ("count++;", "++", True, "count"),
        ("--count;", "--", True, "count"),
        ("*slot = value;", "=", True, "*slot"),
        ("return *slot;", "*", False, "*slot"),
        ("ready.store(true);", "store", True, "ready"),
        ("ticket = next.fetch_add(1);", "fetch", True, "next"),
        ("atomic_load(&node->next);", "atomic", False, "node->next"),
        ("__atomic_store_n(word, 0, order);", "__atomic", True, "*word"),
        ("memset((void *)job, 0, sizeof (*job));", "memset", True, "*job"),
        ("memset(buffer, 0, sizeof buffer);", "memset", True, "buffer"),
        ("dst->param = src->param;", "param", True, "dst->param"),
        ("dst->param = src->param;", "param", False, "src->param"),
        ("*dst = *src;", "*", True, "*dst"),
        ("memcpy(&dst->param, &src->param, 4);", "memcpy", True, "dst->param"),
        ("memcpy(&dst->param, &src->param, 4);", "memcpy", False, "src->param"),
        ("#pragma omp for reduction(max : best)", "max", True, ""),
        ("assert(*slot == 8);", "assert", False, "*slot"),
        ("g_assert(self->users != NULL);", "g_assert", False, "self->users"),
        ("assert(a->size == b->size);", "assert", False, ""),
        ("assert(node->next->size);", "assert", False, ""),
        ("wpc->streams [0]->count = 0;", "=", True, "wpc->streams [0]->count"),
        ("sum += table[last[0] = (char)*sample];", "*", False, "*sample"),
        ("got = fread(buffers[set], 1, size, file);", "fread", True, "buffers[set]"),
        ("(*job->errors)++;", "++", True, "*job->errors"),
        ("errors(*job)++;", "++", True, ""),
        ("Pool(const Pool &) = default;", "default", False, ""),
        ("swap(a, b);", "swap", True, ""),
        ("shard(key)->count++;", "++", True, ""),
        ("return shard(key)->count;", "count", False, ""),
    ],
)
def test_variables(line, needle, writes, variable):
    assert accessed(line, line.rindex(needle), writes=writes) == variable


@pytest.mark.parametrize(
    ("line", "needle", "callee", "position", "name"),
    [
        ("CHECK(pthread_mutex_lock(&q->lock));", "CHECK", "pthread_mutex_lock", 0, "q->lock"),
        ("if (sem_wait((sem_t *)&s[f(a, b)]))", "sem_wait", "sem_wait", 0, "s[f(a, b)]"),
        ("cnd_wait(&q->full,\n   &q->lock);", "cnd_wait", "cnd_wait", 1, "q->lock"),
        ("mtx_lock(&a); mtx_lock(&(b));", "mtx_lock", "mtx_lock", 0, "b"),
        ("BOTH(mtx_lock(&a), mtx_lock(&b));", "BOTH", "mtx_lock", 0, ""),
        ("mtx_lock(back ? &a : &b);", "mtx_lock", "mtx_lock", 0, ""),
        ("CHECK(take(&a));", "CHECK", "", 0, ""),
        ("LOCK(&table->lock);", "LOCK", "", 0, "table->lock"),
        ("LOCK(bucket);", "LOCK", "", 0, ""),
        ("if (x) return take_fork(left);", "take", "", 0, ""),
        ("lock_mutex(control, &output);", "lock_", "", 0, "output"),
        ("acquire(queue_mutex);", "acquire", "", 0, "queue_mutex"),
        ("wait_for(&ready, &guard);", "wait", "", 0, ""),
        ("Guard held(m);", "held", "", 0, "m"),
        ("std::lock_guard<std::mutex> guard(mutex_);", "guard", "", 0, "mutex_"),
        ("std::unique_lock held{from.mutex, std::adopt_lock};", "held", "", 0, "from.mutex"),
        ("std::scoped_lock both(a, b);", "both", "", 0, ""),
        ("forks[left].lock();", "lock", "", 0, "forks[left]"),
        ("seat(i).fork.lock();", "lock", "", 0, ""),
        ("changed.wait(held);", "wait", "", 1, ""),
        ("} next(call);", "}", "", 0, ""),
        ("delete[] cache->rows;", "delete", "operator delete[]", 0, "cache->rows"),
    ],
)
def test_operands(line, needle, callee, position, name):
    assert operand(line, line.rindex(needle), callee, position) == name


def test_a_wrapper_that_waits_is_given_its_condition_and_its_mutex():
    assert operand("await (w->ready_cond, *w->mutex);", 0, "", waits=True) == "w->ready_cond"


def test_a_field_is_found_in_a_macro_only_if_one_expression_has_it():
    assert with_field("assert(pool->slots[id].size == size);", "size") == "pool->slots[id].size"
    assert with_field("assert(a->size == b->size);", "size") == ""


def test_calls():
    line = 'if (x) fprintf(out, "a"), log << b(1).c(2);'
    assert [called(line, line.index(each)) for each in ("fp", "<<", "c(")] == ["fprintf", "", ""]
    assert called("assert(is_open());", 0) == ""


@given(st.text("ab_(){}[],.->*&=; ", max_size=30), st.integers(-1, 31), st.booleans())
def test_a_name_is_always_part_of_the_line(line, column, flag):
    for name in (accessed(line, column, writes=flag), operand(line, column, "a", flag)):
        assert name.replace(" ", "").lstrip("*") in line.replace(" ", "")


@given(*[st.lists(st.tuples(st.sampled_from(["a", "b", "q->a"]), st.integers(1, 4)))] * 2)
def test_locks_read_alike_only_if_they_are_one_and_numbers_have_a_reason(main, context):
    number = Numbering(*([addressed(*use) for use in uses] for uses in (main, context)))
    shown = {use: number(addressed(*use)) for use in main}
    for (name, address), text in shown.items():
        others = [use for use in shown if use != (name, address)]
        assert all(shown[use] != text for use in others)
        same = [use for use in others if use[1] == address]
        assert all(shown[use][-4:] == text[-4:] for use in same)
        assert ("#" in text) == bool(same or [use for use in others if use[0] == name])
