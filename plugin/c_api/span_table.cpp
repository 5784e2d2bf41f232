// The C functions behind Python's Arrow stream, to_pandas() and Parquet export. They are private to the Python package.
#include <dlfcn.h>

#include "exporters/export.hpp"
#include "exporters/formats/arrow.hpp"
#include "plugin/c_api/boundary.hpp"
#include "plugin/c_api/reading.hpp"

namespace exporters = opscope::exporters;
namespace plugin = opscope::plugin;

#pragma GCC visibility push(default)
extern "C" {

// The result has the warnings. Free the stream with opscope_free_stream().
opscope_status opscope_stream_spans(const char* const* inputs, const char* const* part, int dictionaries, void** stream,
                                    opscope_result** result) {
  return plugin::produce_texts(result, [&] {
    auto spans = std::make_unique<exporters::TabledTrace>(plugin::open_part(inputs, part));
    plugin::ResultTexts texts{"", "", plugin::warning_lines(spans->trace, spans->table.file_infos())};
    *stream = new exporters::ArrowArrayStream(exporters::stream_spans(std::move(spans), dictionaries != 0));
    return texts;
  });
}

// The destructor of the PyCapsule that holds a stream. It is called with the GIL held.
void opscope_free_stream(void* capsule) {
  const auto pointer_of = reinterpret_cast<void* (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "PyCapsule_GetPointer"));
  auto* stream = static_cast<exporters::ArrowArrayStream*>(pointer_of(capsule, "arrow_array_stream"));
  if (stream->release != nullptr) stream->release(stream);
  delete stream;
}

// The result's text is the name of the format that an export to this path has. Fails if the path must not be replaced.
opscope_status opscope_format_for(const char* output, const char* format, opscope_result** result) {
  return plugin::produce_texts(result, [&] {
    const exporters::Format& chosen = exporters::choose_format(output, format);
    exporters::check_is_no_recording(output);
    return plugin::ResultTexts{std::string(chosen.name), "", ""};
  });
}
}
#pragma GCC visibility pop
