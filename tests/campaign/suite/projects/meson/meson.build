project('sample')

# The tests build it once, and put its folder on PATH.
plain = find_program('outputs')
test('passes', plain, args: ['status', '0'])
test('flaky', plain, args: ['returns'])
test('skips', plain, args: ['status', '77'])
test('fails as expected', plain, args: ['status', '1'], should_fail: true)
test('aborts as expected', plain, args: ['abort'], should_fail: true)
test('environment', plain, args: ['expects', 'COLOUR', 'red'], env: {'COLOUR': 'red'})
test('folder', plain, args: ['reads', 'meson.build'], workdir: meson.current_source_dir())
test('twin', plain, args: ['status', '0'], suite: 'one')
test('twin', plain, args: ['status', '2'], suite: 'other')
