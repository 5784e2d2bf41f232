opscope_library(base USES opscope_dep_fmt Threads::Threads)
