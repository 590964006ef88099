"""The solver's answer covers what any run of the same statements can do."""

from hypothesis import given
from hypothesis import strategies as st

from muzz.analysis.solver import OUTSIDE, Object, Pointer, Solver, Storage

VARIABLES, OBJECTS = 5, 3
variables = st.integers(0, VARIABLES - 1)
statements = st.tuples(
    st.sampled_from(["move", "move", "load", "load", "store", "store", "leak"]),
    variables,
    variables,
    st.sampled_from([-8, 0, 0, 8, 16]),
    st.sampled_from([0, 0, 0, 8, 16, 24]),
)


@given(st.lists(statements, max_size=25), st.randoms(use_true_random=True))
def test_every_pointer_of_a_run_is_predicted(program, random):
    solver = Solver(lambda _: None)
    objects = [Object(Storage.DYNAMIC) for _ in range(OBJECTS)]
    nodes = [solver.node() for _ in range(VARIABLES)]
    values = {index: (objects[index % OBJECTS], 0) for index in range(VARIABLES)}
    for index, (target, _) in values.items():
        solver.assign(nodes[index], solver.address(target))
    for kind, left, right, offset, stride in program:
        pointer = Pointer(nodes[right], offset, stride)
        if kind == "store":
            solver.store(pointer, Pointer(nodes[left]))
        elif kind == "leak":
            solver.assign(solver.sink, pointer)
        else:
            solver.assign(nodes[left], pointer if kind == "move" else Pointer(solver.load(pointer)))
        if random.random() < 0.3:
            solver.solve()
    solver.solve()

    memory = {}
    for kind, left, right, offset, stride in random.choices(program, k=300) if program else ():
        target, start = values[right]
        address = target, start + offset + stride * random.randint(0, 2)
        if kind == "store":
            memory[address] = values[left]
        elif kind != "leak":
            values[left] = address if kind == "move" else memory.get(address, values[left])
            assert covers(solver, nodes[left], *values[left])


def covers(solver, node, target, offset):
    if target.escaped and OUTSIDE in solver.points[node]:
        return True
    return any(
        found is target and (offset == start or (step and (offset - start) % step == 0))
        for found, start, step in (solver.locations[place] for place in solver.points[node])
    )
