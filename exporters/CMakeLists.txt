opscope_library(exporters
  chrome.cpp export.cpp info_text.cpp json.cpp output_file.cpp summary_text.cpp table.cpp text.cpp
  USES opscope_trace opscope_analysis)
