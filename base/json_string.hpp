// Escapes text as a JSON string, for the model's JsonText and for every output.
#pragma once

#include <string>
#include <string_view>

namespace opscope {

// The result includes the quotes. A byte that is not valid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);
void append_json_string(std::string& out, std::string_view text);

}  // namespace opscope
