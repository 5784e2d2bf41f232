opscope_library(analysis distribution.cpp info.cpp summary.cpp USES opscope_trace)
