project(
  'fastols', 'c', 'cython',
  version: '0.3.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=c11', 'warning_level=1'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
if cc.get_id() == 'msvc'
  error('The vector tiles need GCC or Clang. On Windows, set CC=clang-cl.')
endif

# Double-double arithmetic is right only if the compiler fuses no multiply and add by itself.
flag = cc.get_id() == 'clang-cl' ? '/clang:' : ''
add_project_arguments(flag + '-ffp-contract=off', flag + '-fno-math-errno', language: 'c')
add_project_arguments(
  '-X', 'boundscheck=False,wraparound=False,initializedcheck=False,cdivision=True,auto_pickle=False',
  '-I', meson.current_source_dir() / 'src', '--shared=fastols.kernel._cython',
  language: 'cython',
)

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mfma'],
  }
elif host_machine.cpu_family() == 'aarch64'
  instruction_sets += {'neon': []}
endif

libm = cc.find_library('m', required: false)
tiles = []
foreach name, flags : instruction_sets
  tiles += static_library(
    'tiles_' + name, 'src/fastols/kernel/tiles.c',
    c_args: flags + [f'-DTILES_ISA_@name@', f'-DTILES_SYMBOL=tiles_@name@', f'-DTILES_NAME="@name@"'],
    dependencies: libm,
    gnu_symbol_visibility: 'hidden',
  )
endforeach

common = {
  'include_directories': include_directories('src/fastols/kernel'),
  'dependencies': libm,
  'limited_api': '3.11',
  'install': true,
}
# Cython's own support code is most of what there is to compile, so the modules share one copy.
support = custom_target(
  output: '_cython.c',
  command: [meson.get_compiler('cython').cmd_array(), '-3', '--generate-shared=@OUTPUT@'],
)
py.extension_module('_cython', support, subdir: 'fastols/kernel', kwargs: common)
py.extension_module('_core', 'src/fastols/_core.pyx', subdir: 'fastols', kwargs: common)
py.extension_module(
  'isa', 'src/fastols/kernel/isa.pyx', 'src/fastols/kernel/cpu.c',
  link_with: tiles, subdir: 'fastols/kernel', kwargs: common,
)
foreach name : [
  'backlog', 'block', 'check', 'deflation', 'derived', 'keys', 'linalg', 'moments', 'nulls', 'pack',
  'pairs', 'products', 'rowwise', 'scatter', 'scratch', 'shuffle', 'sparse', 'text',
]
  py.extension_module(
    name, f'src/fastols/kernel/@name@.pyx', subdir: 'fastols/kernel', kwargs: common,
  )
endforeach

# Only Python and type files are installed, and `exclude_files` takes names, not patterns.
others = run_command(
  py, '-c', '''
import pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.*"):
    if path.suffix not in (".py", ".pyi", ".typed"):
        print(path.relative_to(sys.argv[1]).as_posix())
''', meson.current_source_dir() / 'src/fastols',
  check: true,
).stdout().splitlines()
install_subdir(
  'src/fastols',
  exclude_files: others, install_dir: py.get_install_dir(), install_tag: 'python-runtime',
)
