// Answers the page's requests. No request names a file: all that can be asked for is a part of the inputs.
#pragma once

#include <string>

#include "cli/serve/http_server.hpp"
#include "cli/view/viewed_trace.hpp"

namespace opscope::cli {

// `name` is the request's path after the token.
std::variant<HttpResponse, HttpServer::Answer> route_view(ViewedTrace& viewed, const std::string& name,
                                                          const HttpRequest& request);

}  // namespace opscope::cli
