from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from muzz.search.corpus import Corpus, Entry

shapes = st.tuples(st.sets(st.integers(0, 40)), st.integers(1, 10**7), st.booleans())


def add(corpus, edges, cost=1000, threaded=False):
    return corpus.add(Entry(b"input", np.array(sorted(edges), np.uint32), cost, threaded=threaded))


def turns(corpus, count=3000):
    return Counter(corpus.select()[0] for _ in range(count))


@given(st.lists(shapes, min_size=1, max_size=40))
def test_the_favoured_take_every_edge_and_keep_thread_coverage(entries):
    corpus = Corpus()
    for index, shape in enumerate(entries):
        add(corpus, *shape)
        if index % 7 == 0:
            corpus.select()

    def edges(which, only_threaded):
        chosen = [entries[entry.index] for entry in which if entry.threaded or not only_threaded]
        return set().union(*(taken for taken, _, _ in chosen))

    favoured = [entry for entry in corpus.entries if entry.favoured]
    assert edges(favoured, False) == edges(corpus.entries, False)
    cover = corpus.cover()
    assert set(cover) == {entry for entry in corpus.entries if entry.favoured}
    for only_threaded in (False, True):
        assert edges(cover, only_threaded) == edges(corpus.entries, only_threaded)


def test_a_cheaper_entry_takes_over_and_the_other_lets_go_of_its_edges():
    corpus = Corpus()
    slow, quick = add(corpus, {1, 2}, 90_000), add(corpus, {1, 2, 3})
    assert corpus.cover() == [quick]
    assert not slow.favoured
    assert len(slow.edges) == 0


def test_threads_and_new_pairs_earn_turns_and_nobody_starves():
    corpus = Corpus()
    plain, threaded = add(corpus, {1}), add(corpus, {2}, threaded=True)
    spare, sharing = add(corpus, {2}, 1001, True), add(corpus, {2}, 1001, True)
    sharing.new_pairs = 2
    counts = turns(corpus)
    assert counts[sharing] > counts[threaded] > counts[plain] > counts[spare] > 0


def test_a_slow_entry_gets_fewer_mutants_and_not_more_time():
    corpus = Corpus()
    quick, slow = add(corpus, {1}, 10_000), add(corpus, {2}, 50_000_000)
    spent = Counter()
    for _ in range(3000):
        entry, energy = corpus.select()
        spent[entry] += energy * entry.cost
    assert spent[quick] / 4 < spent[slow] < spent[quick] * 4


def test_a_well_trodden_path_loses_turns():
    corpus = Corpus()
    common, rare = add(corpus, {1}), add(corpus, {2})
    common.path, rare.path = 2**63 + 5, 6
    corpus.count_paths(np.full(100_000, common.path, np.uint64))
    counts = turns(corpus)
    assert counts[rare] > 2 * counts[common]


def test_selection_can_be_replaced():
    class Last:
        def next_turn(self, corpus):
            return corpus.entries[-1], 7

    corpus = Corpus(Last())
    add(corpus, {1})
    last = add(corpus, {1}, 5000)
    assert corpus.select() == (last, 7)
