opscope_library(recording USES opscope_base opscope_dep_zstd opscope_dep_zlib)
# Clang warns when it cannot vectorise the codec's loops, as under a sanitizer. They are correct either way.
target_compile_options(opscope_recording PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
