opscope_library(exporters USES opscope_trace opscope_analysis opscope_dep_protozero)

# The HTML report's files are compiled into the library. Its scripts are joined in the order of this list.
set(report_files page.html style.css common.js overview.js operators.js flame.js timeline_layout.js timeline.js
  served_timeline.js viewer.js main.js)
list(TRANSFORM report_files PREPEND report/page/)
opscope_embed(opscope_exporters report/report_files.cpp ${report_files})
